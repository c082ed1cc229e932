package tabledex;

/** A condition in the filter language. Pass users' input as parameters, never in the text. */
public final class Filter {
  private final tabledex.v1.Filter filter;

  private Filter(tabledex.v1.Filter.Builder filter) {
    this.filter = filter.build();
  }

  /** Takes text such as {@code turnover ge @least}. */
  public static Filter of(String text) {
    return new Filter(tabledex.v1.Filter.newBuilder().setText(text));
  }

  /** Returns a copy with a value, which may be null, for the parameter of this name. */
  public Filter with(String name, Object value) {
    return new Filter(filter.toBuilder().putParameters(name, Values.encode("@" + name, value)));
  }

  tabledex.v1.Filter encode() {
    return filter;
  }

  /** Narrows another filter by this one, so that a second condition never silently replaces the first. */
  tabledex.v1.Filter narrow(tabledex.v1.Filter other) {
    if (other.getText().isBlank() || filter.getText().isBlank()) {
      return other.getText().isBlank() ? filter : other;
    }
    filter.getParametersMap().forEach((name, value) -> {
      if (!other.getParametersOrDefault(name, value).equals(value)) {
        throw TabledexException.invalid("@" + name + " is given two values");
      }
    });
    String both = "(" + other.getText() + ") and (" + filter.getText() + ")";
    return other.toBuilder().mergeFrom(filter).setText(both).build();
  }
}
