package tabledex;

import java.time.Instant;

/** Describes a stored file. */
public record Blob(String name, long size, String contentType, String etag, Instant updated) {
  static Blob from(tabledex.v1.Blob blob) {
    Instant updated = Times.decode(blob.getUpdated());
    return new Blob(blob.getName(), blob.getSize(), blob.getContentType(), blob.getEtag(), updated);
  }
}
