package tabledex;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import tabledex.v1.CountRequest;
import tabledex.v1.QueryRequest;
import tabledex.v1.QueryResponse;
import tabledex.v1.QueryServiceGrpc;

/** Says which objects to find. Each setting returns a copy, and nothing is read until it is asked for. */
public final class Query<T extends Record> {
  private final Repository<T> repository;
  private final QueryRequest request;

  Query(Repository<T> repository, QueryRequest.Builder request) {
    this.repository = repository;
    this.request = request.build();
  }

  /** Adds a condition to those that the query has. */
  public Query<T> where(Filter filter) {
    return new Query<>(repository, request.toBuilder().setFilter(filter.narrow(request.getFilter())));
  }

  /** Takes fields' stored names, each followed by " desc" for descending. */
  public Query<T> orderBy(String... fields) {
    return new Query<>(repository, request.toBuilder().addAllOrderBy(List.of(fields)));
  }

  public Query<T> limit(int most) {
    return new Query<>(repository, request.toBuilder().setLimit(atLeast(1, most, "limit")));
  }

  public Query<T> offset(int skipped) {
    return new Query<>(repository, request.toBuilder().setOffset(atLeast(0, skipped, "offset")));
  }

  /** Permits a query that no index serves, which otherwise fails with {@link Reason#INDEX_REQUIRED}. */
  public Query<T> allowScan() {
    return new Query<>(repository, request.toBuilder().setAllowScan(true));
  }

  /** Reads the matches on demand, and resumes from its cursor if the call breaks. Close it if you stop early. */
  public Stream<T> stream() {
    return Replies.stream(repository.transport, QueryServiceGrpc.getQueryMethod(), request, Query::after)
        .flatMap(page -> page.getEntitiesList().stream())
        .map(entity -> repository.mapping.decode(entity, null));
  }

  public List<T> list() {
    return stream().toList();
  }

  public Optional<T> first() {
    return limit(1).list().stream().findFirst();
  }

  /** Counts the matches, stopping at the limit if there is one. Order and offset play no part. */
  public long count() {
    var count = CountRequest.newBuilder().setTenant(request.getTenant()).setCollection(request.getCollection())
        .setPartition(request.getPartition()).setFilter(request.getFilter()).putAllExample(request.getExampleMap())
        .setAllowScan(request.getAllowScan()).setUpTo(request.getLimit()).build();
    return repository.transport.call(QueryServiceGrpc.getCountMethod(), count).getCount();
  }

  private static QueryRequest after(QueryRequest asked, QueryResponse page) {
    int left = Math.max(0, asked.getLimit() - page.getEntitiesCount());
    boolean last = page.getCursor().isEmpty() || (asked.getLimit() > 0 && left == 0);
    return last ? null : asked.toBuilder().setCursor(page.getCursor()).setLimit(left).build();
  }

  /** The API would take a limit of zero as none, and a negative number as a vast one. */
  static int atLeast(int least, int number, String name) {
    if (number < least) {
      throw TabledexException.invalid("the " + name + " must be at least " + least);
    }
    return number;
  }
}
