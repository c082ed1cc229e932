package tabledex;

import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.time.DateTimeException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import tabledex.v1.Schema;

/** Reads a model's annotations as a schema. */
final class Declarations {
  private Declarations() { }

  static Schema.Builder settings(Class<?> model) {
    Schema.Builder schema = Schema.newBuilder();
    Settings settings = model.getAnnotation(Settings.class);
    if (settings == null) {
      return schema;
    }
    for (Settings.Index index : settings.indexes()) {
      schema.addIndexesBuilder().addAllFields(List.of(index.value())).setUnique(index.unique());
    }
    try {
      if (!settings.ttl().isEmpty()) {
        schema.setTtl(Times.encode(Duration.parse(settings.ttl())));
      }
    } catch (DateTimeException unreadable) {
      throw new IllegalArgumentException(model.getSimpleName() + ": write the ttl like P30D or PT1H", unreadable);
    }
    return schema.setShards(settings.shards()).setIdStyle(settings.idStyle())
        .setLanguage(settings.language()).setSearchLayout(settings.searchLayout());
  }

  static tabledex.v1.Field field(RecordComponent component) {
    try {
      Type type = component.getGenericType();
      var field = tabledex.v1.Field.newBuilder().setName(snakeCase(component.getName())).setType(Values.typeName(type));
      Field options = component.getAnnotation(Field.class);
      if (options == null) {
        return field.build();
      }
      if (!options.name().isEmpty()) {
        field.setName(options.name());
      }
      if (options.defaultValue().length > 0) {
        if (component.getType().isPrimitive()) {
          throw new IllegalArgumentException("a default fills a null, so it needs the boxed type");
        }
        field.setDefaultValue(Values.encode("the default", Values.parse(options.defaultValue(), type)));
      }
      return field.setRenamedFrom(options.was()).setIndex(options.index()).setUnique(options.unique())
          .setRequired(options.required()).setIgnoreCase(options.ignoreCase()).setSearch(options.search())
          .setWeight(options.weight()).setHtml(options.html()).setStored(options.stored()).build();
    } catch (IllegalArgumentException | DateTimeException | TabledexException fault) {
      String place = component.getDeclaringRecord().getSimpleName() + "." + component.getName();
      throw new IllegalArgumentException(place + ": " + fault.getMessage(), fault);
    }
  }

  private static String snakeCase(String name) {
    return name.replaceAll("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_").toLowerCase(Locale.ROOT);
  }
}
