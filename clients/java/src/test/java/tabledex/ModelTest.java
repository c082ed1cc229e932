package tabledex;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static tabledex.Failures.assertFails;
import static tabledex.Failures.assertSays;

import java.math.BigDecimal;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import tabledex.v1.CollectionServiceGrpc;
import tabledex.v1.GetCollectionRequest;
import tabledex.v1.Schema;

class ModelTest extends ServerTest {
  enum Size { SMALL, LARGE }

  @Test
  void annotationsDeclareTheSchema() {
    @Settings(ttl = "PT1H", indexes = @Settings.Index({"size", "created desc"}))
    record Article(
        Meta meta,
        @Field(name = "headline", required = true, unique = true, ignoreCase = true) String title,
        @Field(search = true, html = true, weight = 3) String rawHTMLBody,
        @Field(index = true, defaultValue = {"1", "2"}) List<Long> userIDs,
        @Field(stored = true, defaultValue = "LARGE") Size size,
        @Ignored Thread draft) { }

    var saved = create(Article.class).save(new Article(null, "a", null, null, null, null));
    assertEquals(new Article(saved.meta(), "a", null, List.of(1L, 2L), Size.LARGE, null), saved);
    var request = GetCollectionRequest.newBuilder().setTenant(tenant).setCollection("things").build();
    Schema schema =
        CollectionServiceGrpc.newBlockingStub(client.channel()).getCollection(request).getCollection().getSchema();
    assertEquals(
        List.of("headline string", "raw_html_body string", "user_ids list<int64>", "size string"),
        schema.getFieldsList().stream().map(field -> field.getName() + " " + field.getType()).toList());
    assertTrue(schema.getFields(0).getRequired() && schema.getFields(0).getIgnoreCase());
    assertTrue(schema.getFields(1).getSearch() && schema.getFields(1).getHtml() && schema.getFields(3).getStored());
    assertEquals(3, schema.getFields(1).getWeight());
    assertEquals(3600, schema.getTtl().getSeconds());
    assertEquals(
        Set.of("[headline] true", "[user_ids] false", "[size, created desc] false"),
        Set.copyOf(schema.getIndexesList().stream().map(at -> at.getFieldsList() + " " + at.getUnique()).toList()));
  }

  @Test
  void aBadModelIsRefusedByName() {
    record NoMeta(String name) { }

    record Unstorable(Meta meta, Map<String, Integer> sizes) { }

    record BadDefault(Meta meta, @Field(defaultValue = "yes") Boolean open) { }

    record PrimitiveDefault(Meta meta, @Field(defaultValue = "1") int count) { }

    record Twice(Meta meta, String name, @Field(name = "NAME") String other) { }

    @Settings(ttl = "1h")
    record BadTtl(Meta meta) { }

    Map.of(NoMeta.class, "Meta", Unstorable.class, "Unstorable.sizes", BadDefault.class, "BadDefault.open",
            PrimitiveDefault.class, "boxed", Twice.class, "two fields", BadTtl.class, "PT1H")
        .forEach((bad, word) -> assertSays(IllegalArgumentException.class, () -> client.repository(bad, "a"), word));
  }

  record Sample(Meta meta, String text, Long big, BigDecimal price, Instant moment, List<UUID> tokens, Json extra) { }

  @Test
  void valuesComeBackExactly() {
    var samples = create(Sample.class);
    var given = new Sample(null, "00123\0😀", 9007199254740993L, new BigDecimal("-0.50"),
        Instant.parse("0001-01-01T00:00:00.123456789Z"), List.of(UUID.randomUUID()), new Json("{\"z\":1.10,\"a\":1}"));
    Meta meta = samples.save(given).meta();
    assertEquals(
        new Sample(meta, given.text(), given.big(), given.price(), given.moment(), given.tokens(), given.extra()),
        samples.get(meta.id()).orElseThrow());
  }

  @Test
  void aValueThatWouldChangeIsRefused() {
    var samples = create(Sample.class);
    Sample saved = samples.save(new Sample(Meta.of("?"), null, null, null, null, null, null));
    String half = "😀".substring(0, 1);
    List<Map.Entry<String, Object>> refused = List.of(
        Map.entry("text", half), Map.entry("extra", new Json('"' + half + '"')), Map.entry("big", 0.5f),
        Map.entry("price", new BigDecimal("123456789012345678901234567890")),
        Map.entry("price", new BigDecimal("79228162514264337593543950336")),
        Map.entry("price", new BigDecimal("1E+999999999")), Map.entry("moment", Instant.MAX));
    refused.forEach(bad -> assertSays(TabledexException.class,
        () -> samples.patch("?", new Patch().set(bad.getKey(), bad.getValue())), bad.getKey()));
    assertFails(Reason.INVALID_ARGUMENT, () -> samples.get(half), "id");
    assertFails(Reason.INVALID_ARGUMENT, () -> samples.in(half).find().list(), "partition");
    assertEquals(saved, samples.get("?").orElseThrow());
  }

  @Test
  void aStoredValueThatDoesNotFitIsAnError() {
    record Narrow(Meta meta, int big) { }

    record Sized(Meta meta, Size text) { }

    create(Sample.class).save(new Sample(Meta.of("a"), "HUGE", 1L << 40, null, null, null, null));
    assertFails(Reason.INVALID_ARGUMENT, () -> client.repository(Narrow.class, "things").get("a"), "big");
    assertFails(Reason.INVALID_ARGUMENT, () -> client.repository(Sized.class, "things").get("a"), "text", "HUGE");
  }

  @Test
  void anOlderModelKeepsTheFieldsThatItLacks() {
    record Older(Meta meta, String name) { }

    var companies = create(Company.class);
    String id = companies.save(Company.of("Acme", null, "anvils")).meta().id();
    var olders = client.repository(Older.class, "things");
    olders.update(id, older -> new Older(older.meta(), "Apex"));
    assertFails(Reason.UNSAFE_CHANGE, olders::apply);
    assertEquals("Apex anvils", companies.get(id).map(stored -> stored.name() + " " + stored.notes()).orElseThrow());
    olders.applyAllowingDataLoss();
    assertNull(companies.get(id).orElseThrow().notes());
  }

  @Test
  void applyRenamesAndWaitsForIndexes() {
    record Before(Meta meta, String town) { }

    record After(Meta meta, @Field(index = true, was = "town") String city) { }

    record Impossible(Meta meta, @Field(unique = true) String city) { }

    var leeds = Write.save(new Before(null, "Leeds"));
    create(Before.class).transact(List.of(leeds, leeds));
    var places = create(After.class);
    assertEquals(2, places.find(new After(null, "Leeds")).count());
    assertFails(Reason.UNSAFE_CHANGE, () -> create(Impossible.class), "could not be built");
    places.drop();
    assertFails(Reason.COLLECTION_NOT_FOUND, () -> places.get("any"));
  }
}
