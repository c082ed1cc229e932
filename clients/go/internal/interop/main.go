// Interop writes the shared edge values, or checks what other clients wrote.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"tabledex"
)

type edge struct {
	tabledex.Meta `json:"-"`
	Text          *string
	Flag          *bool
	Small         *int32
	Big           *int64 `json:",string"`
	Real          *double
	Price         *decimal.Decimal
	Moment        *time.Time
	Token         *uuid.UUID
	Data          []byte
	Tags          []string
	Extra         json.RawMessage
}

// double is spelled as text, which JSON needs for NaN and the infinities.
type double float64

func (d *double) UnmarshalText(text []byte) error {
	number, err := strconv.ParseFloat(string(text), 64)
	*d = double(number)
	return err
}

func (d double) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(d), 'g', -1, 64), nil
}

// spelling differs wherever two values do, even in a decimal's scale or JSON's spacing.
func (e edge) spelling() (string, error) {
	var scale int32
	if e.Price != nil {
		scale = e.Price.Exponent()
	}
	if e.Moment != nil {
		utc := e.Moment.UTC()
		e.Moment = &utc
	}
	text, err := json.Marshal([]any{e.ID, e, scale, string(e.Extra)})
	return string(text), err
}

func load(path string) ([]edge, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Cases []struct {
			ID     string
			Fields edge
		}
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	var cases []edge
	for _, c := range file.Cases {
		c.Fields.ID = c.ID
		if c.Fields.Extra != nil {
			var inner string
			if err := json.Unmarshal(c.Fields.Extra, &inner); err != nil {
				return nil, err
			}
			c.Fields.Extra = json.RawMessage(inner)
		}
		cases = append(cases, c.Fields)
	}
	return cases, nil
}

func write(ctx context.Context, edges *tabledex.Collection[edge], cases []edge) error {
	if err := edges.Apply(ctx, tabledex.Settings{}); err != nil {
		return err
	}
	for _, c := range cases {
		if err := edges.In("go").Put(ctx, &c); err != nil {
			return fmt.Errorf("%q: %w", c.ID, err)
		}
	}
	fmt.Printf("go wrote %d cases\n", len(cases))
	return nil
}

func read(ctx context.Context, edges *tabledex.Collection[edge], cases []edge, writers []string) error {
	for _, writer := range writers {
		for _, c := range cases {
			stored, err := edges.In(writer).Get(ctx, c.ID)
			if err != nil {
				return fmt.Errorf("%s's %q: %w", writer, c.ID, err)
			}
			got, gotErr := stored.spelling()
			want, wantErr := c.spelling()
			if err := errors.Join(gotErr, wantErr); err != nil {
				return err
			}
			if got != want {
				return fmt.Errorf("%s's %q is %.500s, not %.500s", writer, c.ID, got, want)
			}
		}
		fmt.Printf("go read %s's %d cases exactly\n", writer, len(cases))
	}
	return nil
}

func run(ctx context.Context, arguments []string) error {
	cases, err := load("../edge-values.json")
	if err != nil {
		return err
	}
	client, err := tabledex.Connect(os.Getenv("TABLEDEX_ENDPOINT"), tabledex.Options{})
	if err != nil {
		return err
	}
	defer client.Close()
	edges, err := tabledex.Open[edge](client, "edge_values")
	switch {
	case err != nil:
		return err
	case len(arguments) == 1 && arguments[0] == "write":
		return write(ctx, edges, cases)
	case len(arguments) > 1 && arguments[0] == "read":
		return read(ctx, edges, cases, arguments[1:])
	}
	return errors.New("usage: interop write | interop read WRITER [WRITER]")
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
