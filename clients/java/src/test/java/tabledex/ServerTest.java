package tabledex;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.AfterEach;

/** Gives each test a tenant of its own on the shared server. */
abstract class ServerTest {
  record Company(
      Meta meta,
      @Field(index = true) String name,
      @Field(unique = true) String number,
      @Field(search = true) String notes,
      @Field(stored = true, defaultValue = "general") String category,
      long visits,
      @Ignored String scratch) {
    static Company of(String name, String number, String notes) {
      return new Company(null, name, number, notes, null, 0, null);
    }

    static Company named(String name) {
      return of(name, null, null);
    }

    Company with(Meta other) {
      return new Company(other, name, number, notes, category, visits, scratch);
    }
  }

  final String tenant = UUID.randomUUID().toString();
  private final List<Tabledex> clients = new ArrayList<>();
  final Tabledex client = connect(Tabledex.builder(Server.SHARED.endpoint()));

  final Tabledex connect(Tabledex.Builder builder) {
    Tabledex connected = builder.tenant(tenant).build();
    clients.add(connected);
    return connected;
  }

  final <T extends Record> Repository<T> create(Class<T> model) {
    Repository<T> repository = client.repository(model, "things");
    repository.apply();
    return repository;
  }

  static List<String> names(Query<Company> query) {
    return query.stream().map(Company::name).toList();
  }

  static InputStream bytes(String text) {
    return new ByteArrayInputStream(text.getBytes(UTF_8));
  }

  @AfterEach
  void disconnect() {
    clients.forEach(Tabledex::close);
  }
}
