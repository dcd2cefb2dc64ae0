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
	roster := Roster{}.Rebuilt([]*Worker{
		{ID: "a", Host: "mail-1.mail.svc"}, {ID: "b", Address: "10.0.0.7"}, {ID: "c", Label: "celery@mail-10"}, {ID: "d", Host: "video-2"},
	})
	for _, tc := range []struct{ names, want []string }{
		{[]string{"mail-1"}, []string{"a"}},
		{[]string{"mail-10", "10.0.0.7", "mail-1", "mail-1"}, []string{"a", "b", "c"}},
		{[]string{"mail-3", ""}, nil},
	} {
		if got := ids(roster.Mentioning(tc.names)); !slices.Equal(got, tc.want) {
			t.Errorf("%q: got %q, want %q", tc.names, got, tc.want)
		}
	}
}

func TestNewRosterLeavesTheOldOneAsItWas(t *testing.T) {
	first := Roster{}.Rebuilt([]*Worker{{ID: "idle", Host: "a"}})
	sameNames := first.Rebuilt([]*Worker{{ID: "busy", Host: "a"}})
	otherNames := sameNames.Rebuilt([]*Worker{{ID: "new", Host: "b"}})
	for want, roster := range map[string]Roster{"idle": first, "busy": sameNames, "new": otherNames} {
		if got := ids(roster.Mentioning([]string{"a", "b"})); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
