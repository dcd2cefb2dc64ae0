package broker

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/busyhold/busyhold/internal/trigger"
)

// A concealed error still answers [errors.Is] for the original, but cannot be
// unwrapped to reach its text.
type concealed struct {
	text string
	is   func(target error) bool
}

func conceal(err error, text string) error {
	return &concealed{text: text, is: func(target error) bool { return errors.Is(err, target) }}
}

func (e *concealed) Error() string        { return e.text }
func (e *concealed) Is(target error) bool { return e.is(target) }

// newRedactor returns a function that hides the connection's secrets in each
// form in which a server or a library might quote them.
func newRedactor(c trigger.Connection) func(string) string {
	// Blanking a word that readers know to be there would give the password away, not hide it.
	known := append(c.Hosts(), "", "password")
	var forms []string
	for _, secret := range []trigger.Secret{c.Password, c.SentinelPassword, c.Key} {
		if text := secret.Reveal(); !slices.Contains(known, text) {
			quoted := strconv.Quote(text)
			forms = append(forms, text, quoted[1:len(quoted)-1],
				url.QueryEscape(text), url.PathEscape(text), url.UserPassword("", text).String()[1:],
				base64.StdEncoding.EncodeToString([]byte(c.Username+":"+text)))
		}
	}
	// The longest go first, since one secret may be part of another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	forms = slices.Compact(forms)
	return func(text string) string {
		for _, form := range forms {
			text = hide(text, form)
		}
		return text
	}
}

// hide replaces secret in text. A short one counts only as a whole word:
// blanking the password "e" out of every word would ruin the message, and give it away.
func hide(text, secret string) string {
	const short = 8
	var out strings.Builder
	written := 0
	for from := 0; ; {
		i := strings.Index(text[from:], secret)
		if i < 0 {
			return out.String() + text[written:]
		}
		start, end := from+i, from+i+len(secret)
		if len(secret) < short && (midWord(text, start) || midWord(text, end)) {
			from = start + 1
			continue
		}
		out.WriteString(text[written:start] + "***")
		written, from = end, end
	}
}

// midWord reports whether there is a letter or a digit on both sides of position i.
func midWord(text string, i int) bool {
	inWord := func(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' }
	return i > 0 && i < len(text) && inWord(text[i-1]) && inWord(text[i])
}
