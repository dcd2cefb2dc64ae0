package status

// Trust is what is known of whether a workload's pods finish jobs of longestJob when they are told to stop.
type Trust struct {
	Basis TrustBasis `json:"basis"`
	// Fix says what would let busy pods go. It is empty if they may.
	Fix string `json:"fix,omitempty"`
}

// A TrustBasis is the reason why busy pods may go, or may not.
type TrustBasis string

// With the first three, the pods' spec gives a job its time and the workers are known to use it.
const (
	ShownBySpec  TrustBasis = "shown-by-spec"
	SeenToFinish TrustBasis = "seen-to-finish"
	// Vouched means that the user says so, with scaleIn: least-busy.
	Vouched TrustBasis = "vouched"

	// CutShortBySpec means that the spec gives a job too little time, or shows that a stop ends it.
	CutShortBySpec  TrustBasis = "cut-short-by-spec"
	Unproven        TrustBasis = "unproven"
	SeenToInterrupt TrustBasis = "seen-to-interrupt"
)

// Finishes reports whether the pods are trusted to finish their jobs.
func (t Trust) Finishes() bool {
	return t.Basis == ShownBySpec || t.Basis == SeenToFinish || t.Basis == Vouched
}
