package tabledex;

import com.google.protobuf.ByteString;
import io.grpc.CallOptions;
import io.grpc.stub.ClientCalls;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Iterator;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import tabledex.v1.BlobServiceGrpc;
import tabledex.v1.DeleteBlobRequest;
import tabledex.v1.DownloadBlobRequest;
import tabledex.v1.DownloadBlobResponse;
import tabledex.v1.ListBlobsRequest;
import tabledex.v1.ListBlobsResponse;
import tabledex.v1.StatBlobRequest;
import tabledex.v1.UploadBlobRequest;

/** Holds blobs. It is made on first use. */
public final class Container {
  private static final int CHUNK_BYTES = 1 << 20;

  private final Transport transport;
  private final String container;

  Container(Transport transport, String container) {
    this.transport = transport;
    this.container = container;
  }

  public Blob upload(String name, InputStream source) throws IOException {
    return upload(Upload.named(name), source);
  }

  /** Streams the source into a blob. If reading fails, the blob stays as it was. It is not retried. */
  public Blob upload(Upload upload, InputStream source) throws IOException {
    UploadBlobRequest.Builder next = upload.encode().setTenant(transport.tenant()).setContainer(container);
    Unicode.check(next.build());
    long timeout = transport.timeoutNanos();
    var call = ClientCalls.blockingClientStreamingCall(
        transport.channel(), BlobServiceGrpc.getUploadBlobMethod(), CallOptions.DEFAULT);
    try {
      for (boolean more = true; more; next.clear()) {
        byte[] chunk = source.readNBytes(CHUNK_BYTES);
        var request = next.setData(ByteString.copyFrom(chunk)).setLast(chunk.length < CHUNK_BYTES).build();
        more = Transport.await(() -> call.write(request, timeout, TimeUnit.NANOSECONDS)) && !request.getLast();
      }
      call.halfClose();
      Blob blob = Blob.from(Transport.await(() -> call.read(timeout, TimeUnit.NANOSECONDS)).getBlob());
      // Reading to the end keeps the server from counting the call as cancelled.
      Transport.await(() -> call.read(timeout, TimeUnit.NANOSECONDS));
      return blob;
    } finally {
      Transport.hangUp(call);
    }
  }

  /**
   * Writes one version of a blob to the target, and resumes if the call breaks.
   *
   * @throws NotFoundException where there is no such blob
   */
  public Blob download(String name, OutputStream target) throws IOException {
    var request = DownloadBlobRequest.newBuilder()
        .setTenant(transport.tenant()).setContainer(container).setName(name).build();
    try (var replies = Replies.stream(transport, BlobServiceGrpc.getDownloadBlobMethod(), request, Container::after)) {
      Iterator<DownloadBlobResponse> chunks = replies.iterator();
      Blob blob = Blob.from(chunks.next().getBlob());
      while (chunks.hasNext()) {
        chunks.next().getData().writeTo(target);
      }
      return blob;
    }
  }

  private static DownloadBlobRequest after(DownloadBlobRequest asked, DownloadBlobResponse chunk) {
    String etag = chunk.hasBlob() ? chunk.getBlob().getEtag() : asked.getEtag();
    return asked.toBuilder().setEtag(etag).setOffset(asked.getOffset() + chunk.getData().size()).build();
  }

  public Optional<Blob> stat(String name) {
    var request = StatBlobRequest.newBuilder().setTenant(transport.tenant()).setContainer(container).setName(name);
    return transport.find(BlobServiceGrpc.getStatBlobMethod(), request.build()).map(got -> Blob.from(got.getBlob()));
  }

  /** Lists the blobs whose names start with the prefix, in order of name and a page at a time. */
  public Stream<Blob> list(String prefix) {
    return Stream.iterate(page(prefix, ""), Objects::nonNull,
            page -> page.getCursor().isEmpty() ? null : page(prefix, page.getCursor()))
        .flatMap(page -> page.getBlobsList().stream())
        .map(Blob::from);
  }

  private ListBlobsResponse page(String prefix, String cursor) {
    var request = ListBlobsRequest.newBuilder()
        .setTenant(transport.tenant()).setContainer(container).setPrefix(prefix).setCursor(cursor).build();
    return transport.call(BlobServiceGrpc.getListBlobsMethod(), request);
  }

  /** Removes a blob, and says whether there was one. */
  public boolean delete(String name) {
    var request = DeleteBlobRequest.newBuilder().setTenant(transport.tenant()).setContainer(container).setName(name);
    return transport.callAtMostOnce(BlobServiceGrpc.getDeleteBlobMethod(), request.build()).getDeleted();
  }
}
