package tabledex;

import tabledex.v1.Mutation;
import tabledex.v1.MutationKind;

/** Changes to some of an object's fields, by their stored names. Each method returns a copy. */
public final class Patch {
  private final Mutation changes;

  public Patch() {
    this(Mutation.newBuilder().setKind(MutationKind.MUTATION_KIND_MERGE));
  }

  private Patch(Mutation.Builder changes) {
    this.changes = changes.build();
  }

  /** Null clears the field. */
  public Patch set(String field, Object value) {
    return new Patch(changes.toBuilder().putFields(field, Values.encode(field, value)));
  }

  /** Adds to an integer or decimal field, atomically. */
  public Patch increment(String field, Number amount) {
    return new Patch(changes.toBuilder().putIncrements(field, Values.encode(field, amount)));
  }

  Mutation encode() {
    return changes;
  }
}
