package tabledex;

import java.util.Objects;

/** A nested value, as JSON text. Its numbers and the order of its keys are kept as written. */
public record Json(String text) {
  public Json {
    Objects.requireNonNull(text);
  }
}
