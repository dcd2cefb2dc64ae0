package scalers

import (
	"slices"
	"testing"
)

func ids(workers []*Worker) (found []string) {
	for _, w := range workers {
		found = append(found, w.ID)
	}
	return found
}

func TestRosterFindsWorkersByHostAddressOrLabel(t *testing.T) {
	roster := NewRoster([]*Worker{
		{ID: "a", Host: "mail-1.mail.svc"}, {ID: "b", Address: "10.0.0.7"}, {ID: "c", Label: "celery@mail-10"}, {ID: "d", Host: "video-2"},
	})
	for _, tc := range []struct{ names, want []string }{
		{[]string{"mail-1"}, []string{"a"}},
		{[]string{"mail-10", "10.0.0.7", "mail-1", "mail-1"}, []string{"a", "b", "c"}},
		{[]string{"mail-3", ""}, nil},
	} {
		if got := ids(roster.Find(nil, tc.names)); !slices.Equal(got, tc.want) {
			t.Errorf("%q: got %q, want %q", tc.names, got, tc.want)
		}
	}
}

func TestRosterFindsTheWorkersThatConcernAQueue(t *testing.T) {
	on := func(queues ...string) []Pool { return []Pool{{Queues: queues}} }
	roster := NewRoster([]*Worker{
		{ID: "serves it", Pools: on("video", "mail")},
		{ID: "serves another", Pools: on("video"), Jobs: []Job{{Count: 1}}},
		{ID: "holds its job", Jobs: []Job{{Count: 1, Queue: "mail"}}},
		{ID: "holds any job", Jobs: []Job{{Count: 1}}},
		{ID: "serves any", Pools: on()},
		{ID: "publishes"},
	})
	mail, want := []Queue{{Name: "mail"}}, []string{"serves it", "holds its job", "holds any job"}
	if got := ids(roster.Find(mail, nil)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := ids(roster.FindWithAnyQueue(mail, nil)); !slices.Equal(got, append(want, "serves any")) {
		t.Errorf("with those that serve any queue: got %q", got)
	}
}
