package policy

import (
	"slices"
	"time"
)

// A window holds recent samples, oldest first. Its methods return a new one and leave it as it is.
type window[T any] []sample[T]

type sample[T any] struct {
	at    time.Time
	value T
}

func (w window[T]) with(value T, now time.Time) window[T] {
	return append(slices.Clip(w), sample[T]{now, value})
}

// withEvery is like with, unless the newest sample is less than interval old.
func (w window[T]) withEvery(interval time.Duration, value T, now time.Time) window[T] {
	if len(w) > 0 && now.Sub(w[len(w)-1].at) < interval {
		return w
	}
	return w.with(value, now)
}

// within drops the samples that are more than span old.
func (w window[T]) within(span time.Duration, now time.Time) window[T] {
	for len(w) > 0 && now.Sub(w[0].at) > span {
		w = w[1:]
	}
	return w
}

// latestBefore returns the newest sample that is not after the given time.
func (w window[T]) latestBefore(t time.Time) (sample[T], bool) {
	for _, s := range slices.Backward(w) {
		if !s.at.After(t) {
			return s, true
		}
	}
	return sample[T]{}, false
}

// A windowMax is a sliding maximum. It keeps only the samples that may yet be the highest.
type windowMax window[int]

func (m windowMax) add(value int, span time.Duration, now time.Time) windowMax {
	w := window[int](m).within(span, now)
	for len(w) > 0 && w[len(w)-1].value <= value {
		w = w[:len(w)-1]
	}
	if value > 0 {
		w = w.with(value, now)
	}
	return windowMax(w)
}

func (m windowMax) max() int {
	if len(m) == 0 {
		return 0
	}
	return m[0].value
}
