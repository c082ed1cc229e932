package tabledex;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import tabledex.v1.SearchRequest;
import tabledex.v1.SearchResponse;
import tabledex.v1.SearchServiceGrpc;

/** Says which words to look for, in the manner of {@link Query}. The API's search.proto explains each setting. */
public final class Search<T extends Record> {
  private final Repository<T> repository;
  private final SearchRequest request;

  Search(Repository<T> repository, SearchRequest.Builder request) {
    this.repository = repository;
    this.request = request.build();
  }

  /** Adds a condition on stored fields. */
  public Search<T> where(Filter filter) {
    return new Search<>(repository, request.toBuilder().setFilter(filter.narrow(request.getFilter())));
  }

  public Search<T> orderBy(String... storedFields) {
    return new Search<>(repository, request.toBuilder().addAllOrderBy(List.of(storedFields)));
  }

  public Search<T> limit(int most) {
    return new Search<>(repository, request.toBuilder().setLimit(Query.atLeast(1, most, "limit")));
  }

  public Search<T> offset(int skipped) {
    return new Search<>(repository, request.toBuilder().setOffset(Query.atLeast(0, skipped, "offset")));
  }

  /** Matches objects that have any of the words, rather than all. */
  public Search<T> any() {
    return new Search<>(repository, request.toBuilder().setAny(true));
  }

  public Search<T> fuzzy() {
    return new Search<>(repository, request.toBuilder().setFuzzy(true));
  }

  public Search<T> asYouType() {
    return new Search<>(repository, request.toBuilder().setAsYouType(true));
  }

  public Search<T> highlight(String... searchedFields) {
    return new Search<>(repository, request.toBuilder().addAllHighlight(List.of(searchedFields)));
  }

  /** Saves a storage request for each hit, whose object then has only its key and stored fields. */
  public Search<T> storedOnly() {
    return new Search<>(repository, request.toBuilder().setEntities(false));
  }

  /** Reads the hits on demand, best first. Close it if you stop early. */
  public Stream<Hit<T>> stream() {
    return Replies.stream(repository.transport, SearchServiceGrpc.getSearchMethod(), request, Search::after)
        .flatMap(page -> page.getHitsList().stream())
        .map(hit -> new Hit<>(
            repository.mapping.decode(hit.getEntity(), null), hit.getScore(), Map.copyOf(hit.getHighlightsMap())));
  }

  public List<Hit<T>> list() {
    return stream().toList();
  }

  private static SearchRequest after(SearchRequest asked, SearchResponse page) {
    int left = Math.max(0, asked.getLimit() - page.getHitsCount());
    boolean last = page.getCursor().isEmpty() || (asked.getLimit() > 0 && left == 0);
    return last ? null : asked.toBuilder().setCursor(page.getCursor()).setLimit(left).build();
  }
}
