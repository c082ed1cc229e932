package tabledex_test

import (
	"testing"

	"github.com/shopspring/decimal"

	"tabledex"
)

func names(t *testing.T, companies *tabledex.Collection[company], query tabledex.Query[company]) []string {
	t.Helper()
	var found []string
	for company, err := range companies.Find(t.Context(), query) {
		ok(t, err)
		found = append(found, company.Name)
	}
	return found
}

func sample(t *testing.T) *tabledex.Collection[company] {
	companies := create[company](t, connect(t))
	ok(t, companies.Transact(t.Context(),
		tabledex.Save(&company{Name: "Acme", Notes: "Anvils & rockets", Turnover: decimal.New(5, 0)}),
		tabledex.Save(&company{Name: "Acme", Notes: "Magnets", Turnover: decimal.New(1050, -2)}),
		tabledex.Save(&company{Meta: tabledex.Meta{Partition: "north"}, Name: "O'Neil", Notes: "An anvil", Category: "tools"}),
	))
	return companies
}

func TestFind(t *testing.T) {
	type query = tabledex.Query[company]
	ctx, companies := t.Context(), sample(t)
	large := tabledex.Where("turnover ge @least", tabledex.Values{"least": decimal.New(105, -1)})
	found := must(tabledex.Collect(companies.Find(ctx, query{Example: &company{Name: "Acme"}, Filter: large})))
	equal(t, len(found), 1)
	equal(t, found[0].Notes, "Magnets")
	ok(t, companies.Save(ctx, found[0]))

	named := func(name string) query {
		return query{Filter: tabledex.Where("name eq @name", tabledex.Values{"name": name})}
	}
	equal(t, names(t, companies, named("O'Neil")), []string{"O'Neil"})
	equal(t, names(t, companies, named("x' or name ne 'x")), nil)
	equal(t, names(t, companies, query{OrderBy: []string{"name"}, Offset: 1, Limit: 1}), []string{"Acme"})
	equal(t, names(t, companies.In("north"), query{}), []string{"O'Neil"})

	fails(t, errorOf(tabledex.Collect(companies.Find(ctx, query{Filter: large}))), tabledex.ErrIndexRequired, "turnover")
	equal(t, must(companies.Count(ctx, query{Filter: large, AllowScan: true})), 1)
	equal(t, must(companies.Count(ctx, query{Limit: 2})), 2)
	for range companies.Find(ctx, query{}) {
		break
	}
}

func TestSearch(t *testing.T) {
	ctx, companies := t.Context(), sample(t)
	search := func(in *tabledex.Collection[company], search tabledex.Search) []tabledex.Hit[company] {
		return must(tabledex.Collect(in.Search(ctx, search)))
	}
	equal(t, len(search(companies, tabledex.Search{Text: "anvil"})), 2)
	equal(t, len(search(companies, tabledex.Search{Text: "anvil magnet", Any: true})), 3)

	hit := search(companies, tabledex.Search{Text: "rocket", Highlight: []string{"notes"}})[0]
	equal(t, hit.Highlights["notes"], "Anvils &amp; <mark>rockets</mark>")
	ok(t, companies.Save(ctx, hit.Object))

	either := tabledex.Where("category eq 'general' or category eq @other", tabledex.Values{"other": "tools"})
	hits := search(companies.In("north"), tabledex.Search{Text: "anvil", Filter: either, StoredOnly: true})
	equal(t, len(hits), 1)
	equal(t, []string{hits[0].Object.Category, hits[0].Object.Name}, []string{"tools", ""})
	fails(t, companies.Save(ctx, hits[0].Object), tabledex.ErrAlreadyExists)
}
