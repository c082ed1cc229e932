package tabledex;

import com.google.protobuf.ByteString;
import java.time.Instant;

/** One visitor's state, as it was when it was loaded or saved. It is no record, so as to keep its id out of logs. */
public final class Session {
  private final tabledex.v1.Session session;
  private final String lockToken;

  Session(tabledex.v1.Session session, ByteString data, String lockToken) {
    this.session = session.toBuilder().setData(data).build();
    this.lockToken = lockToken;
  }

  /** A secret: whoever knows it has the session. */
  public String id() {
    return session.getId();
  }

  public byte[] data() {
    return session.getData().toByteArray();
  }

  /** When it ends unless it is used again. */
  public Instant expires() {
    return Times.decode(session.getExpires());
  }

  String etag() {
    return session.getEtag();
  }

  String lockToken() {
    return lockToken;
  }

  /** Keeps the etag with the data that it belongs to, whatever has been saved since. */
  Session renewed(tabledex.v1.Session current, String lock) {
    return new Session(current.toBuilder().setEtag(etag()).build(), session.getData(), lock);
  }
}
