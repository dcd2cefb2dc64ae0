package kube

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

// version returns an object from a name and a resourceVersion, such as "a1".
func version(id string) *Ref {
	return &Ref{NamespacedName: types.NamespacedName{Name: id[:1]}, ResourceVersion: id[1:]}
}

func versionOf(r *Ref) string {
	if r == nil {
		return ""
	}
	return r.Name + r.ResourceVersion
}

func TestStoreReportsWhatANewListChanged(t *testing.T) {
	var s store[*Ref]
	if s.hasListed() {
		t.Error("it has listed before any list")
	}
	var changes []string
	expect := func(err error, want string) {
		t.Helper()
		slices.Sort(changes)
		if got := strings.Join(changes, " "); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
		changes = nil
	}

	err := s.Replace([]any{version("a1"), version("b1")}, "")
	s.observe(func(before, after *Ref) { changes = append(changes, versionOf(before)+">"+versionOf(after)) })
	expect(err, ">a1 >b1")
	expect(errors.Join(s.Update(version("a2")), s.Add(version("c1")), s.Delete(version("b2"))), ">c1 a1>a2 b1>")
	// The watch broke, and missed these changes.
	expect(s.Replace([]any{version("a3"), version("d1")}, ""), ">d1 a2>a3 c1>")

	if _, found := s.get("", "c"); found || len(s.list()) != 2 {
		t.Errorf("it holds %v", s.list())
	}
	expect(s.Replace(nil, ""), "a3> d1>")
	if !s.hasListed() {
		t.Error("an empty list does not count as one")
	}
}
