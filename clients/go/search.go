package tabledex

import (
	"context"
	"iter"

	pb "tabledex/gen/tabledex/v1"
)

// Search says which words to look for. The API's search.proto explains each setting.
type Search struct {
	// Text is whatever a person typed.
	Text string
	// Filter and OrderBy may name stored fields.
	Filter  Filter
	OrderBy []string
	// Limit is zero for no limit.
	Limit, Offset uint32
	// Any matches objects that have any of the words, rather than all.
	Any, Fuzzy, AsYouType bool
	// Highlight names the searched fields to quote from.
	Highlight []string
	// StoredOnly saves a storage request for each hit, whose object then has only its key and stored fields.
	StoredOnly bool
}

// Hit is an object that a search found.
type Hit[T any] struct {
	Object *T
	Score  float32
	// Highlights holds a passage of HTML for each highlighted field that matched.
	Highlights map[string]string
}

// Search yields the hits, best first, in the manner of [Collection.Find].
func (c *Collection[T]) Search(ctx context.Context, search Search) iter.Seq2[Hit[T], error] {
	return sequence(func(emit func(Hit[T]) bool) error {
		filter, err := search.Filter.encode()
		if err != nil {
			return err
		}
		request := &pb.SearchRequest{
			Tenant: c.client.tenant, Collection: c.name, Partition: c.partition, Text: search.Text, Filter: filter,
			OrderBy: search.OrderBy, Limit: search.Limit, Offset: search.Offset, Entities: !search.StoredOnly,
			Any: search.Any, Fuzzy: search.Fuzzy, AsYouType: search.AsYouType, Highlight: search.Highlight,
		}
		service := pb.NewSearchServiceClient(c.client.conn)
		return resume(ctx, c.client, service.Search, request, func(page *pb.SearchResponse) (bool, error) {
			for _, hit := range page.Hits {
				object, err := c.model.decode(hit.Entity)
				if err != nil || !emit(Hit[T]{Object: object, Score: hit.Score, Highlights: hit.Highlights}) {
					return false, err
				}
			}
			request.Cursor = page.Cursor
			return page.Cursor != "" && spend(&request.Limit, len(page.Hits)), nil
		})
	})
}
