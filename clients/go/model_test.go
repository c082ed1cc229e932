package tabledex_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"tabledex"
	pb "tabledex/gen/tabledex/v1"
)

func TestTagsDeclareTheSchema(t *testing.T) {
	type Audit struct{ ChangedBy string }
	type article struct {
		tabledex.Meta
		Audit
		Title    string   `tabledex:"headline,required,unique,ignorecase"`
		HTMLBody string   `tabledex:",search,html,weight=3"`
		UserIDs  []int64  `tabledex:",index"`
		Topic    string   `tabledex:",stored,default=a, b"`
		Draft    chan int `tabledex:"-"`
	}
	client := connectTo(t, shared, tabledex.Options{Tenant: "schema"})
	ok(t, must(tabledex.Open[article](client, "articles")).Apply(t.Context(), tabledex.Settings{
		Indexes: []tabledex.Index{{Fields: []string{"topic", "created desc"}}}, TTL: time.Hour,
	}))

	stored := must(pb.NewCollectionServiceClient(client.Conn()).GetCollection(t.Context(),
		&pb.GetCollectionRequest{Tenant: "schema", Collection: "articles"})).Collection
	var fields []string
	for _, field := range stored.Schema.Fields {
		fields = append(fields, field.Name+" "+field.Type)
	}
	equal(t, fields, []string{"changed_by string", "headline string", "html_body string", "user_ids list<int64>", "topic string"})
	headline, body, topic := stored.Schema.Fields[1], stored.Schema.Fields[2], stored.Schema.Fields[4]
	equal(t, headline.Required && headline.IgnoreCase && body.Search && body.Html && topic.Stored, true)
	equal(t, body.Weight, 3)
	equal(t, topic.DefaultValue.GetStringValue(), "a, b")
	equal(t, stored.Schema.Ttl.AsDuration(), time.Hour)
	unique := map[string]bool{}
	for i, index := range stored.Indexes {
		unique[index.Name] = stored.Schema.Indexes[i].Unique
	}
	equal(t, unique, map[string]bool{"headline": true, "user_ids": false, "topic, created desc": false})
}

func refusal[T any]() error { return errorOf(tabledex.Open[T](nil, "things")) }

func TestABadModelIsRefusedByName(t *testing.T) {
	says(t, refusal[struct{ Name string }](), "embeds tabledex.Meta")
	says(t, refusal[struct {
		tabledex.Meta
		Name string `tabledex:",indexed"`
	}](), "Name", `"indexed"`)
	says(t, refusal[struct {
		tabledex.Meta
		Sizes map[string]int
	}](), "Sizes", ",json")
	says(t, refusal[struct {
		tabledex.Meta
		Count int8 `tabledex:",default=300"`
	}](), "Count", "300")
	says(t, refusal[struct {
		tabledex.Meta
		Name  string
		Other string `tabledex:"NAME"`
	}](), "Other", "another field")
}

type everything struct {
	tabledex.Meta
	Text   string
	Big    int64
	Count  uint64
	Ratio  float32
	Price  decimal.Decimal
	Moment time.Time
	Token  uuid.UUID
	Data   []byte
	Tags   []string
	Absent *int
	Nested map[string]any `tabledex:",json"`
}

func TestValuesComeBackExactly(t *testing.T) {
	things := create[everything](t, connect(t))
	want := everything{
		Text: "00123\x00😀", Big: 9007199254740993, Count: math.MaxInt64, Ratio: 0.1,
		Price: decimal.RequireFromString("-0.50"), Moment: time.Date(1, 1, 1, 0, 0, 0, 123456789, time.UTC),
		Token: uuid.New(), Data: []byte{0xff, 0}, Tags: []string{},
		Nested: map[string]any{"n": json.Number("0.10000000000000000001")},
	}
	saved := want
	ok(t, things.Save(t.Context(), &saved))
	want.Meta = saved.Meta
	equal(t, *must(things.Get(t.Context(), saved.ID)), want)
}

func TestAValueThatWouldChangeIsRefused(t *testing.T) {
	things := create[everything](t, connect(t))
	for place, thing := range map[string]everything{
		"text":   {Text: "\xff"},
		"tags":   {Tags: []string{"\xff"}},
		"key":    {Meta: tabledex.Meta{ID: "\xff"}},
		"count":  {Count: math.MaxUint64},
		"price":  {Price: decimal.RequireFromString("123456789012345678901234567890")},
		"moment": {Moment: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		says(t, things.Save(t.Context(), &thing), place)
	}
	fails(t, things.Save(t.Context(), &everything{Price: decimal.New(1, math.MaxInt32)}), tabledex.ErrInvalid, "price")
	equal(t, must(things.Count(t.Context(), tabledex.Query[everything]{})), 0)
}

func TestAStoredValueThatDoesNotFitIsAnError(t *testing.T) {
	type narrow struct {
		tabledex.Meta
		Big int32
	}
	client := connect(t)
	thing := &everything{Big: 1 << 40}
	ok(t, create[everything](t, client).Save(t.Context(), thing))
	fails(t, errorOf(must(tabledex.Open[narrow](client, "things")).Get(t.Context(), thing.ID)), tabledex.ErrInvalid, "big", thing.ID)
}

func TestAnOlderModelKeepsTheFieldsThatItLacks(t *testing.T) {
	type older struct {
		tabledex.Meta
		Name string
	}
	ctx, client := t.Context(), connect(t)
	companies, acme := create[company](t, client), &company{Name: "Acme", Notes: "anvils"}
	ok(t, companies.Save(ctx, acme))

	olders := must(tabledex.Open[older](client, "things"))
	must(olders.Update(ctx, acme.ID, func(o *older) error { o.Name = "Apex"; return nil }))
	fails(t, olders.Apply(ctx, tabledex.Settings{}), tabledex.ErrUnsafeChange)
	stored := must(companies.Get(ctx, acme.ID))
	equal(t, stored.Name+" "+stored.Notes, "Apex anvils")
}

func TestApplyRenamesAndWaitsForIndexes(t *testing.T) {
	type before struct {
		tabledex.Meta
		Town string
	}
	type after struct {
		tabledex.Meta
		City string `tabledex:",index,was=town"`
	}
	ctx, client := t.Context(), connect(t)
	ok(t, create[before](t, client).Transact(ctx, tabledex.Save(&before{Town: "Leeds"}), tabledex.Save(&before{Town: "Leeds"})))

	places := create[after](t, client)
	equal(t, must(places.Count(ctx, tabledex.Query[after]{Example: &after{City: "Leeds"}})), 2)
	impossible := tabledex.Index{Fields: []string{"city", "partition"}, Unique: true}
	ok(t, places.In("p").Transact(ctx, tabledex.Save(&after{City: "York"}), tabledex.Save(&after{City: "York"})))
	says(t, places.Apply(ctx, tabledex.Settings{Indexes: []tabledex.Index{impossible}}), "could not be built")

	ok(t, places.Drop(ctx))
	fails(t, errorOf(places.Get(ctx, "any")), tabledex.ErrCollectionNotFound)
}
