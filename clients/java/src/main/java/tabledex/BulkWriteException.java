package tabledex;

import java.util.Map;
import java.util.TreeMap;

/** Some writes of a bulk write failed. Where a call failed too and ended the whole, that is the cause. */
public final class BulkWriteException extends TabledexException {
  private static final long serialVersionUID = 1;

  private final TreeMap<Long, RuntimeException> failures;

  BulkWriteException(Reason reason, String message, TreeMap<Long, RuntimeException> failures) {
    super(reason, message);
    this.failures = failures;
  }

  /** What each write was refused with, or what its hook threw, by its position from zero. */
  public Map<Long, RuntimeException> failures() {
    return new TreeMap<>(failures);
  }
}
