package tabledex;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import tabledex.v1.IdStyle;
import tabledex.v1.SearchLayout;

/** The parts of a model's schema that belong to no one field. The API's schema.proto explains each. */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface Settings {
  Index[] indexes() default {};

  int shards() default 0;

  IdStyle idStyle() default IdStyle.ID_STYLE_UNSPECIFIED;

  /** As {@link java.time.Duration#parse} reads it, such as "P30D". */
  String ttl() default "";

  String language() default "";

  SearchLayout searchLayout() default SearchLayout.SEARCH_LAYOUT_UNSPECIFIED;

  /** An index over several fields. */
  @Target({})
  @interface Index {
    /** Each a field's name, followed by " desc" for descending. */
    String[] value();

    boolean unique() default false;
  }
}
