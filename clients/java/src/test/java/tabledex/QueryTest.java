package tabledex;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tabledex.Failures.assertFails;

import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class QueryTest extends ServerTest {
  private final Repository<Company> companies = create(Company.class);

  @BeforeEach
  void saveSamples() {
    companies.save(Company.of("Acme", "1", "Anvils & rockets"));
    companies.save(new Company(null, "Acme", "2", "Magnets", null, 7, null));
    companies.in("north").save(new Company(null, "O'Neil", "3", "An anvil", "tools", 0, null));
  }

  @Test
  void findByExampleWithAFilter() {
    Filter busy = Filter.of("visits ge @least").with("least", 5);
    Company found = companies.find(Company.named("Acme")).where(busy).first().orElseThrow();
    assertEquals("Magnets", companies.save(found).notes());
    assertEquals(2, companies.find(Company.named("Acme")).count());
    assertFails(Reason.INDEX_REQUIRED, () -> companies.find(busy).list(), "visits");
    assertEquals(1, companies.find(busy).allowScan().count());
  }

  @Test
  void parametersStayText() {
    Filter named = Filter.of("name eq @name");
    assertEquals(List.of("O'Neil"), names(companies.find(named.with("name", "O'Neil"))));
    assertEquals(List.of(), names(companies.find(named.with("name", "x' or name ne 'x"))));
    assertFails(Reason.INVALID_ARGUMENT, () -> companies.find(named.with("name", "a")).where(named.with("name", "b")));
  }

  @Test
  void orderLimitAndPartition() {
    assertEquals(List.of("Acme"), names(companies.find().orderBy("name").offset(1).limit(1)));
    assertEquals(List.of("O'Neil"), names(companies.in("north").find()));
    assertFails(Reason.INVALID_ARGUMENT, () -> companies.find().limit(0), "limit");
  }

  @Test
  void nothingIsReadUntilItIsAskedFor() {
    try (var later = companies.find().stream()) {
      companies.save(Company.named("Later"));
      assertEquals(4, later.count());
    }
  }

  @Test
  void closingAStreamEndsItsCall() {
    var ended = new AtomicReference<Metadata>();
    var watcher = MetadataUtils.newCaptureMetadataInterceptor(new AtomicReference<>(), ended);
    var watched = connect(Tabledex.builder(Server.SHARED.endpoint()).channel(channel -> channel.intercept(watcher)));
    try (var found = watched.repository(Company.class, "things").find().stream()) {
      assertTrue(found.findFirst().isPresent());
    }
    assertNotNull(ended.get());
  }

  @Test
  void search() {
    assertEquals(2, companies.search("anvil").list().size());
    assertEquals(3, companies.search("anvil magnet").any().list().size());
    Hit<Company> hit = companies.search("rocket").highlight("notes").list().get(0);
    assertEquals(Map.of("notes", "Anvils &amp; <mark>rockets</mark>"), hit.highlights());
    assertEquals("1", companies.save(hit.object()).number());
  }

  @Test
  void aSearchKeepsToItsPartition() {
    Filter either = Filter.of("category eq 'general' or category eq @other").with("other", "tools");
    var hits = companies.in("north").search("anvil").where(either).storedOnly().stream().map(Hit::object).toList();
    assertEquals(List.of(new Company(hits.get(0).meta(), null, null, null, "tools", 0, null)), hits);
    assertFails(Reason.ALREADY_EXISTS, () -> companies.save(hits.get(0)));
  }
}
