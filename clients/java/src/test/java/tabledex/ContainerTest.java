package tabledex;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tabledex.Failures.assertFails;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.SequenceInputStream;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class ContainerTest extends ServerTest {
  private final Container files = client.container("files");

  @Test
  void blobsOfAnySizeComeBack() throws IOException {
    for (int size : List.of(0, 1, 1 << 20, (1 << 20) + 1)) {
      String content = "0123456".repeat(size).substring(0, size);
      Blob blob = files.upload(Upload.named("docs/a").contentType("text/csv"), bytes(content));
      var got = new ByteArrayOutputStream();
      assertEquals(new Blob("docs/a", size, "text/csv", blob.etag(), blob.updated()), files.download("docs/a", got));
      assertArrayEquals(content.getBytes(UTF_8), got.toByteArray());
    }
    files.upload("other", bytes("x"));
    assertEquals(List.of(files.stat("docs/a").orElseThrow()), files.list("docs/").toList());
    assertTrue(files.delete("docs/a"));
    assertEquals(Optional.empty(), files.stat("docs/a"));
    assertThrows(NotFoundException.class, () -> files.download("docs/a", OutputStream.nullOutputStream()));
  }

  @Test
  void aFailedUploadChangesNothing() throws IOException {
    Upload overOld = Upload.named("a").replacing(files.upload("a", bytes("old")).etag());
    Blob current = files.upload(overOld, bytes("new"));
    String large = "x".repeat(3 << 20);
    InputStream closed = InputStream.nullInputStream();
    closed.close();

    assertThrows(ConflictException.class, () -> files.upload(overOld, bytes(large)));
    assertFails(Reason.ALREADY_EXISTS, () -> files.upload(Upload.named("a").createOnly(), bytes(large)));
    assertThrows(IOException.class, () -> files.upload("a", new SequenceInputStream(bytes(large), closed)));
    assertEquals(Optional.of(current), files.stat("a"));
  }
}
