package trigger

import (
	"regexp"
	"unique"
)

// A Secret is a string that compares by value but cannot be printed. It holds
// only a pointer, so not even fmt's walk through unexported fields shows the text.
type Secret struct{ text unique.Handle[string] }

// NewSecret hides text. The empty string gives the zero Secret.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{unique.Make(text)}
}

// Reveal returns the text.
func (s Secret) Reveal() string {
	if s == (Secret{}) {
		return ""
	}
	return s.text.Value()
}

var userInfo = regexp.MustCompile(`://\S*@`)

// Redact cuts the credentials out of URLs in another program's message.
func Redact(message string) string { return userInfo.ReplaceAllString(message, "://***@") }
