package broker

import (
	"strings"
	"testing"
)

func FuzzQuotedSecretIsHidden(f *testing.F) {
	f.Add("wrong password", "e", "for app")
	f.Add("abab", "abababab", "ab")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		// One with a star in it could be spelt again by its own replacement.
		if secret == "" || strings.Contains(secret, "*") {
			return
		}
		quoted := "'" + secret + "'"
		if got := hide(before+quoted+after, secret); strings.Contains(got, quoted) {
			t.Errorf("%q is still in %q", secret, got)
		}
	})
}
