package history

import (
	"encoding/binary"

	"github.com/busyhold/busyhold/internal/status"
)

// A row is a period in few bytes, since most figures are small or zero: a bit
// for each field that is not zero, and then those fields, all as varints.
const (
	rowFields   = 25
	maxRowBytes = (1 + rowFields) * binary.MaxVarintLen64
)

func fieldsOf(p *status.Period) (fields [rowFields]*int64) {
	sums, highest, counts := timeSums(&p.Figures), peaks(&p.Figures), outcomes(&p.Figures)
	fields[0], fields[1] = &p.From, &p.To
	n := 2
	for _, kind := range [...][]*int64{sums[:], highest[:], counts[:]} {
		for _, field := range kind {
			fields[n] = field
			n++
		}
	}
	return fields
}

func encode(row []byte, p status.Period) []byte {
	p.To -= p.From // a length is shorter than a time
	fields := fieldsOf(&p)
	var present uint64
	for i, field := range fields {
		if *field != 0 {
			present |= 1 << i
		}
	}
	row = binary.AppendUvarint(row, present)
	for _, field := range fields {
		if *field != 0 {
			row = binary.AppendUvarint(row, uint64(*field))
		}
	}
	return row
}

func decode(row []byte) (p status.Period, size int) {
	present, size := binary.Uvarint(row)
	for i, field := range fieldsOf(&p) {
		if present&(1<<i) != 0 {
			value, n := binary.Uvarint(row[size:])
			*field, size = int64(value), size+n
		}
	}
	p.To += p.From
	return p, size
}
