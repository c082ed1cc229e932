package tabledex;

import com.google.protobuf.MapEntry;
import com.google.protobuf.Message;
import java.util.List;

/** Refuses text with half of a surrogate pair, which protobuf would silently send as a question mark. */
final class Unicode {
  private Unicode() { }

  static void check(Message request) {
    request.getAllFields().forEach((field, value) -> check(field.getName(), value, false));
  }

  /** Within a map's entry, the key names the place best: it is the caller's own field or parameter. */
  private static void check(String place, Object value, boolean inEntry) {
    if (value instanceof String text) {
      if (text.codePoints().anyMatch(point -> Character.getType(point) == Character.SURROGATE)) {
        throw TabledexException.invalid(place + ": the text has half of a surrogate pair");
      }
    } else if (value instanceof MapEntry<?, ?> entry) {
      check(entry.getKey().toString(), entry.getValue(), true);
    } else if (value instanceof List<?> elements) {
      elements.forEach(element -> check(place, element, inEntry));
    } else if (value instanceof Message message) {
      message.getAllFields().forEach((field, inner) -> check(inEntry ? place : field.getName(), inner, inEntry));
    }
  }
}
