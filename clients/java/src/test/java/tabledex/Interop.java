package tabledex;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.ByteString;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.function.Function;

/** Writes the shared edge values, or checks what other clients wrote. */
final class Interop {
  private Interop() { }

  record Edge(
      Meta meta, String text, Boolean flag, Integer small, Long big, Double real, BigDecimal price, Instant moment,
      UUID token, byte[] data, List<String> tags, Json extra) {
    /** These are equal only where the values are, even in a decimal's scale or a zero's sign. */
    List<Object> values() {
      ByteString bytes = data == null ? null : ByteString.copyFrom(data);
      return Arrays.asList(meta.id(), text, flag, small, big, real, price, moment, token, bytes, tags, extra);
    }
  }

  private static Edge parse(JsonElement edge) {
    JsonObject fields = edge.getAsJsonObject().getAsJsonObject("fields");
    List<String> tags = fields.has("tags")
        ? fields.getAsJsonArray("tags").asList().stream().map(JsonElement::getAsString).toList()
        : null;
    return new Edge(Meta.of(edge.getAsJsonObject().get("id").getAsString()),
        get(fields, "text", text -> text), get(fields, "flag", Boolean::valueOf),
        get(fields, "small", Integer::valueOf), get(fields, "big", Long::valueOf), get(fields, "real", Double::valueOf),
        get(fields, "price", BigDecimal::new), get(fields, "moment", Instant::parse),
        get(fields, "token", UUID::fromString), get(fields, "data", Base64.getDecoder()::decode),
        tags, get(fields, "extra", Json::new));
  }

  private static <V> V get(JsonObject fields, String name, Function<String, V> parse) {
    return fields.has(name) ? parse.apply(fields.get(name).getAsString()) : null;
  }

  public static void main(String[] arguments) throws IOException {
    JsonObject file = JsonParser.parseString(Files.readString(Path.of("../edge-values.json"))).getAsJsonObject();
    List<Edge> cases = file.getAsJsonArray("cases").asList().stream().map(Interop::parse).toList();
    try (var client = Tabledex.connect(System.getenv("TABLEDEX_ENDPOINT"))) {
      var edges = client.repository(Edge.class, "edge_values");
      if (List.of(arguments).equals(List.of("write"))) {
        edges.apply();
        cases.forEach(edges.in("java")::put);
        System.out.println("java wrote " + cases.size() + " cases");
      } else if (arguments.length > 1 && arguments[0].equals("read")) {
        Arrays.stream(arguments).skip(1).forEach(writer -> read(edges.in(writer), cases, writer));
      } else {
        throw new IllegalArgumentException("usage: interop write | interop read WRITER...");
      }
    }
  }

  private static void read(Repository<Edge> edges, List<Edge> cases, String writer) {
    for (Edge edge : cases) {
      assertEquals(Optional.of(edge.values()), edges.get(edge.meta().id()).map(Edge::values), writer);
    }
    System.out.println("java read " + writer + "'s " + cases.size() + " cases exactly");
  }
}
