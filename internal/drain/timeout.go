package drain

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseTimeout reads the value of --timeout: a duration, or a number of seconds.
func ParseTimeout(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want seconds or a duration, such as 90 or 55m")
	}
	return d, nil
}
