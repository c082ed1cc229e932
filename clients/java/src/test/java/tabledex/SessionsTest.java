package tabledex;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static tabledex.Failures.assertFails;

import java.time.Duration;
import java.time.Instant;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class SessionsTest extends ServerTest {
  private static final Duration HOUR = Duration.ofHours(1);

  private final Sessions sessions = client.sessions();

  @Test
  void fromSignInToSignOut() {
    Session guest = sessions.create(new byte[] {1}, HOUR, null);
    assertEquals(1, Duration.between(Instant.now(), guest.expires()).plusMinutes(30).toHours());
    Session member = sessions.regenerate(guest);
    assertArrayEquals(new byte[] {1}, member.data());
    assertEquals(Optional.empty(), sessions.load(guest.id()));

    sessions.save(member, new byte[] {2});
    assertThrows(ConflictException.class, () -> sessions.save(sessions.touch(member), new byte[] {3}));
    Session latest = sessions.overwrite(member, new byte[] {4});
    assertArrayEquals(new byte[] {4}, sessions.load(member.id()).orElseThrow().data());

    sessions.destroy(member.id());
    assertThrows(NotFoundException.class, () -> sessions.overwrite(latest, new byte[0]));
  }

  @Test
  void aLockLastsUntilASaveOrTouch() {
    String id = sessions.create(new byte[0]).id();
    Session held = sessions.lock(id, HOUR, Duration.ZERO);
    assertFails(Reason.LOCKED, () -> sessions.lock(id, HOUR, Duration.ofMillis(10)));
    sessions.save(held, new byte[] {1});
    sessions.touch(sessions.lock(id, HOUR, Duration.ZERO));
    assertArrayEquals(new byte[] {1}, sessions.lock(id, HOUR, Duration.ZERO).data());
  }
}
