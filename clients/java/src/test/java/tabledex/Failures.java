package tabledex;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.function.Executable;

final class Failures {
  private Failures() { }

  static TabledexException assertFails(Reason reason, Executable action, String... words) {
    TabledexException failure = assertSays(TabledexException.class, action, words);
    assertEquals(reason, failure.reason(), failure.getMessage());
    return failure;
  }

  static <E extends Exception> E assertSays(Class<E> type, Executable action, String... words) {
    E failure = assertThrows(type, action);
    for (String word : words) {
      assertTrue(failure.getMessage().contains(word), failure.getMessage() + " should say " + word);
    }
    return failure;
  }
}
