package broker

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/busyhold/busyhold/internal/status/prose"
	"github.com/busyhold/busyhold/internal/trigger"
	"github.com/busyhold/busyhold/scalers"
)

// maxText is how many bytes of a broker's message are kept.
const maxText = 1024

// A concealed error has safe text, and keeps nothing of the original but its kind.
type concealed struct {
	text string
	kind error // may be nil
}

func conceal(err error, text string) error {
	for _, kind := range []error{scalers.ErrUnsuitable, context.DeadlineExceeded, context.Canceled} {
		if errors.Is(err, kind) {
			return &concealed{text: text, kind: kind}
		}
	}
	return &concealed{text: text}
}

func (e *concealed) Error() string { return e.text }
func (e *concealed) Unwrap() error { return e.kind }

// newRedactor returns a function that makes a broker's text fit to show: short,
// printable, and without the connection's secrets in any form in which a server
// or a library might quote them.
func newRedactor(c trigger.Connection) func(string) string {
	// If the password is "redis", then "lookup ***" would give it away, since the host is no secret.
	public := append(c.Hosts(), "", "password")
	var forms []string
	for _, secret := range c.Secrets() {
		if text := secret.Reveal(); !slices.Contains(public, text) {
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
		text = shorten(text, forms)
		for _, form := range forms {
			text = hide(text, form)
		}
		return prose.Printable(text)
	}
}

// shorten cuts text to maxText, but never inside a secret, whose first half would go unrecognised.
func shorten(text string, secrets []string) string {
	if len(text) <= maxText {
		return text
	}
	end := maxText
	for _, secret := range secrets {
		from, to := max(0, end-len(secret)+1), min(len(text), end+len(secret)-1)
		if i := strings.Index(text[from:to], secret); i >= 0 {
			end = from + i
		}
	}
	return text[:end] + "... (cut short)"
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
		partOfWord := midWord(text, start) || midWord(text, end)
		if len(secret) < short && partOfWord {
			from = start + 1
			continue
		}
		out.WriteString(text[written:start] + "***")
		written, from = end, end
	}
}

// midWord reports whether there is a letter or a digit on both sides of position i.
func midWord(text string, i int) bool {
	if i == 0 || i == len(text) {
		return false
	}
	return isAlphanumeric(text[i-1]) && isAlphanumeric(text[i])
}

func isAlphanumeric(b byte) bool {
	return b < utf8.RuneSelf && unicode.In(rune(b), unicode.Letter, unicode.Digit)
}
