package tabledex

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"reflect"

	pb "tabledex/gen/tabledex/v1"
)

// Filter is a condition in the filter language. The zero value matches everything.
type Filter struct {
	text       string
	parameters Values
}

// Where makes a filter such as "turnover ge @least". Pass users' input as parameters, never in the text.
func Where(text string, parameters Values) Filter {
	return Filter{text: text, parameters: parameters}
}

func (f Filter) encode() (*pb.Filter, error) {
	if f.text == "" {
		return nil, nil
	}
	filter := &pb.Filter{Text: f.text, Parameters: map[string]*pb.Value{}}
	for name, parameter := range f.parameters {
		var err error
		if filter.Parameters[name], err = encode(reflect.ValueOf(parameter)); err != nil {
			return nil, fmt.Errorf("tabledex: %w: parameter @%s: %w", ErrInvalid, name, err)
		}
	}
	return filter, nil
}

// Query says which objects to find. The zero value lists them all by key.
type Query[T any] struct {
	// Example matches objects that equal it in each field that is not zero.
	Example *T
	Filter  Filter
	// OrderBy holds field names, each followed by " desc" for descending.
	OrderBy []string
	// Limit is zero for no limit.
	Limit, Offset uint32
	// AllowScan permits a query that no index serves, which otherwise fails with ErrIndexRequired.
	AllowScan bool
}

func (c *Collection[T]) queryRequest(query Query[T]) (*pb.QueryRequest, error) {
	filter, err := query.Filter.encode()
	request := &pb.QueryRequest{
		Tenant: c.client.tenant, Collection: c.name, Partition: c.partition, Filter: filter,
		OrderBy: query.OrderBy, Limit: query.Limit, Offset: query.Offset, AllowScan: query.AllowScan,
	}
	if err == nil && query.Example != nil {
		request.Partition = cmp.Or(c.partition, c.model.meta(query.Example).Partition)
		request.Example, err = c.model.example(query.Example)
	}
	return request, err
}

// Find yields the matches as they are read, and resumes from its cursor if the stream breaks.
// An error is the last thing that it yields.
func (c *Collection[T]) Find(ctx context.Context, query Query[T]) iter.Seq2[*T, error] {
	return sequence(func(emit func(*T) bool) error {
		request, err := c.queryRequest(query)
		if err != nil {
			return err
		}
		service := pb.NewQueryServiceClient(c.client.conn)
		return resume(ctx, c.client, service.Query, request, func(page *pb.QueryResponse) (bool, error) {
			for _, entity := range page.Entities {
				if object, err := c.model.decode(entity); err != nil || !emit(object) {
					return false, err
				}
			}
			request.Cursor = page.Cursor
			return page.Cursor != "" && spend(&request.Limit, len(page.Entities)), nil
		})
	})
}

// Count counts the matches, stopping at the query's limit if it has one. Order and offset play no part.
func (c *Collection[T]) Count(ctx context.Context, query Query[T]) (uint64, error) {
	request, err := c.queryRequest(query)
	if err != nil {
		return 0, err
	}
	reply, err := call(ctx, c.client, transient, pb.NewQueryServiceClient(c.client.conn).Count, &pb.CountRequest{
		Tenant: request.Tenant, Collection: request.Collection, Partition: request.Partition,
		Filter: request.Filter, Example: request.Example, AllowScan: request.AllowScan, UpTo: uint64(request.Limit),
	})
	return reply.GetCount(), err
}

// spend takes a page from a limit, where zero means none, and reports whether more may be read.
func spend(limit *uint32, taken int) bool {
	if *limit == 0 {
		return true
	}
	*limit -= min(*limit, uint32(taken))
	return *limit > 0
}

// Collect reads a whole sequence into a slice.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
