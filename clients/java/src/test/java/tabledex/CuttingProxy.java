package tabledex;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;

/** Leads to the shared server, and drops each connection once it has carried so many bytes back. */
final class CuttingProxy implements AutoCloseable {
  private final ServerSocket listener = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final AtomicInteger cuts = new AtomicInteger();

  CuttingProxy(int bytes) throws IOException {
    threads.submit(() -> {
      while (true) {
        Socket client = listener.accept();
        threads.submit(() -> carry(client, bytes));
      }
    });
  }

  private Void carry(Socket client, int bytes) throws IOException {
    try (client; var server = new Socket("127.0.0.1", Server.SHARED.address().getPort())) {
      threads.submit(() -> client.getInputStream().transferTo(server.getOutputStream()));
      byte[] buffer = new byte[8192];
      int carried = 0;
      for (int read; (read = server.getInputStream().read(buffer)) > 0; carried += read) {
        if (carried > bytes) {
          cuts.incrementAndGet();
          break;
        }
        client.getOutputStream().write(buffer, 0, read);
      }
    }
    return null;
  }

  String endpoint() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  int cuts() {
    return cuts.get();
  }

  @Override
  public void close() throws IOException {
    listener.close();
    threads.shutdownNow();
  }
}
