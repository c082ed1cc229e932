package tabledex;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tabledex.Failures.assertFails;

import io.grpc.EquivalentAddressGroup;
import io.grpc.NameResolver;
import io.grpc.NameResolverProvider;
import io.grpc.NameResolverRegistry;
import io.grpc.StatusOr;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

class ConnectionTest extends ServerTest {
  @TempDir
  private Path folder;

  private static String output(ProcessBuilder command) throws IOException, InterruptedException {
    Process process = command.redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertEquals(0, process.waitFor(), output);
    return output;
  }

  @Test
  void tlsAndTokens() throws IOException, InterruptedException {
    output(new ProcessBuilder(("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
        + " -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert").split(" ")).directory(folder.toFile()));
    Path signing = Files.writeString(folder.resolve("signing"), output(Server.command("token", "--new-key")));
    String token = output(Server.command("token", "--key-file=" + signing, "--tenant=" + tenant, "--access=write"));
    String endpoint = Server.start(
        "--tls-cert=" + folder.resolve("cert"), "--tls-key=" + folder.resolve("key"), "--token-key-file=" + signing)
        .endpoint();
    var trusting = TlsChannelCredentials.newBuilder().trustManager(folder.resolve("cert").toFile()).build();
    Function<Tabledex, Executable> use = user -> () -> user.sessions().load("a".repeat(20));

    Tabledex allowed = connect(Tabledex.builder(endpoint).tls(trusting).token(token));
    assertTrue(allowed.sessions().load(allowed.sessions().create(new byte[0]).id()).isPresent());
    assertFails(Reason.PERMISSION_DENIED, use.apply(allowed.forTenant("other")));
    assertFails(Reason.UNAUTHENTICATED, use.apply(connect(Tabledex.builder(endpoint).tls(trusting))));
    var distrusted = assertFails(Reason.UNSPECIFIED, use.apply(connect(Tabledex.builder(endpoint).tls().token(token))));
    assertTrue(distrusted.getMessage().contains("certif"), distrusted.getMessage());
  }

  @Test
  void roundRobinReachesEveryServer() throws IOException {
    List<Server> servers = List.of(Server.SHARED, Server.start());
    for (Server server : servers) {
      connect(Tabledex.builder(server.endpoint())).container("files").upload("name", bytes(server.endpoint()));
    }
    NameResolverRegistry.getDefaultRegistry().register(new Replicas(servers));
    Container files = connect(Tabledex.builder("replicas:///all").roundRobin()).container("files");

    Set<String> reached = new HashSet<>();
    for (int calls = 0; reached.size() < 2 && calls < 1000; calls++) {
      var name = new ByteArrayOutputStream();
      files.download("name", name);
      reached.add(name.toString(UTF_8));
    }
    assertEquals(2, reached.size());
  }

  /** Stands in for a DNS name with several addresses. */
  private static final class Replicas extends NameResolverProvider {
    private final List<EquivalentAddressGroup> addresses;

    Replicas(List<Server> servers) {
      addresses = servers.stream().map(server -> new EquivalentAddressGroup(server.address())).toList();
    }

    @Override
    public NameResolver newNameResolver(URI target, NameResolver.Args args) {
      return new NameResolver() {
        @Override
        public void start(Listener2 listener) {
          listener.onResult(ResolutionResult.newBuilder().setAddressesOrError(StatusOr.fromValue(addresses)).build());
        }

        @Override
        public String getServiceAuthority() {
          return "replicas";
        }

        @Override
        public void shutdown() { }
      };
    }

    @Override
    public String getDefaultScheme() {
      return "replicas";
    }

    @Override
    protected boolean isAvailable() {
      return true;
    }

    @Override
    protected int priority() {
      return 0;
    }
  }
}
