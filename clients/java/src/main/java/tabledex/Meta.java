package tabledex;

import java.time.Instant;
import java.util.Objects;
import tabledex.v1.Entity;

/**
 * What Tabledex keeps beside an object's fields. Every model has one, which may be null until the first save.
 *
 * @param id generated on the first save, if it is empty
 * @param partition a grouping, such as a customer, that is part of the key; empty for none
 * @param etag the version that was read or written, which makes the next write conditional; empty for none
 * @param expires null for never
 */
public record Meta(String id, String partition, String etag, Instant created, Instant updated, Instant expires) {
  public Meta {
    id = Objects.toString(id, "");
    partition = Objects.toString(partition, "");
    etag = Objects.toString(etag, "");
  }

  public static Meta of(String id) {
    return of(id, "");
  }

  public static Meta of(String id, String partition) {
    return new Meta(id, partition, "", null, null, null);
  }

  /** Takes an etag that travelled apart from its object, such as in an HTTP header. */
  public Meta withEtag(String version) {
    return new Meta(id, partition, version, created, updated, expires);
  }

  static Meta from(Entity entity) {
    return new Meta(entity.getId(), entity.getPartition(), entity.getEtag(),
        entity.hasCreated() ? Times.decode(entity.getCreated()) : null,
        entity.hasUpdated() ? Times.decode(entity.getUpdated()) : null,
        entity.hasExpires() ? Times.decode(entity.getExpires()) : null);
  }
}
