package tabledex;

/**
 * Runs around saves, puts and deletes, but not patches. A before hook that throws stops the write. An after
 * hook runs once the write is durable, so what it throws undoes nothing.
 */
public interface Hooks<T> {
  /** Returns the object to store. */
  default T beforeSave(T object) {
    return object;
  }

  default void afterSave(T saved) { }

  default void beforeDelete(T object) { }

  default void afterDelete(T deleted) { }
}
