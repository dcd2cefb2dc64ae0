package explain

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/busyhold/busyhold/internal/status"
)

// WriteJSON writes the facts in the form of /status, with any warnings added.
// With no indent, they take one line.
func WriteJSON(w io.Writer, facts Facts, indent string) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(struct {
		status.Report
		Warnings []string `json:"warnings,omitempty"`
	}{facts.Report, facts.Warnings}); err != nil {
		return err
	}
	// JSON escapes only ASCII's control characters, and terminals know more.
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
