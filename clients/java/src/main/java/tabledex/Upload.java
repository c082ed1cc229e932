package tabledex;

import tabledex.v1.UploadBlobRequest;

/** An upload's name and options. Each option returns a copy. */
public final class Upload {
  private final UploadBlobRequest request;

  private Upload(UploadBlobRequest.Builder request) {
    this.request = request.build();
  }

  public static Upload named(String name) {
    return new Upload(UploadBlobRequest.newBuilder().setName(name));
  }

  /** By default it is the usual type for the name's extension. */
  public Upload contentType(String type) {
    return new Upload(request.toBuilder().setContentType(type));
  }

  /** Throws {@link ConflictException} unless this is the version that it replaces. */
  public Upload replacing(String etag) {
    return new Upload(request.toBuilder().setEtag(etag));
  }

  /** Fails with {@link Reason#ALREADY_EXISTS} rather than replace a blob. */
  public Upload createOnly() {
    return new Upload(request.toBuilder().setCreateOnly(true));
  }

  UploadBlobRequest.Builder encode() {
    return request.toBuilder();
  }
}
