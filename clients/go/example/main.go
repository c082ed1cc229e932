// This example stores a company in the server at $TABLEDEX_ENDPOINT, finds it, and meets a conflict.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/shopspring/decimal"

	"tabledex"
)

// Company is stored in the collection go_companies.
type Company struct {
	tabledex.Meta
	Name     string `tabledex:",index"`
	Number   string `tabledex:",index"`
	Notes    string `tabledex:",search"`
	Category string `tabledex:",stored,default=general"`
	Turnover decimal.Decimal
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := tabledex.Connect(cmp.Or(os.Getenv("TABLEDEX_ENDPOINT"), "127.0.0.1:50051"), tabledex.Options{})
	if err != nil {
		return err
	}
	defer client.Close()
	companies, err := tabledex.Open[Company](client, "go_companies")
	if err != nil {
		return err
	}
	if err := companies.Apply(ctx, tabledex.Settings{}); err != nil {
		return err
	}

	acme := &Company{Name: "Acme", Number: "00123", Notes: "Makes anvils", Turnover: decimal.RequireFromString("1250000.50")}
	if err := companies.Save(ctx, acme); err != nil {
		return err
	}
	stale, err := companies.Get(ctx, acme.ID)
	if err != nil {
		return err
	}
	fmt.Println("got", stale.Name, "in category", stale.Category)

	large := tabledex.Where("turnover ge @least", tabledex.Values{"least": 1_000_000})
	for company, err := range companies.Find(ctx, tabledex.Query[Company]{Example: &Company{Name: "Acme"}, Filter: large}) {
		if err != nil {
			return err
		}
		fmt.Println("found", company.Number, "with turnover", company.Turnover.StringFixed(2))
	}
	for hit, err := range companies.Search(ctx, tabledex.Search{Text: "anvil"}) {
		if err != nil {
			return err
		}
		fmt.Println("searched and found", hit.Object.Name)
	}

	acme.Category = "hardware"
	if err := companies.Save(ctx, acme); err != nil {
		return err
	}
	if err := companies.Save(ctx, stale); !errors.Is(err, tabledex.ErrConflict) {
		return fmt.Errorf("a stale save should conflict, but gave %v", err)
	}
	fmt.Println("a stale save was refused")
	return companies.Delete(ctx, acme)
}
