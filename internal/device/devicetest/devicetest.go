// Package devicetest holds a back end to the contract of package device.
//
// Every op but Exchange is run on seeded data and compared with a reference
// that shares no code with any kernel. Where the contract fixes the arithmetic
// the bits must match. Elsewhere the reference is float64 with a bound on the
// float32 error, and a result must be what some value within that bound rounds
// to, so a narrow type earns no slack beyond its one rounding.
//
// Outputs start as NaNs, every array lies between guard bytes, and half of the
// cases put arrays one element off alignment. A failure prints the op and its
// first wrong element, and the other cases still run.
package devicetest

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/weft/weft/internal/device"
)

// Run runs the suite, as one subtest for each family of ops. Each opens its own
// back end of one rank, and opens another after a fault.
func Run(t *testing.T, open func(device.Config) (device.Backend, error)) {
	runSuite(t, suite{open: open})
}

// RunCPU is Run without the latitude that the contract gives a GPU, and with
// the exact product.
func RunCPU(t *testing.T, open func(device.Config) (device.Backend, error)) {
	runSuite(t, suite{open: open, cpu: true})
}

func runSuite(t *testing.T, blank suite) {
	for _, family := range []struct {
		name string
		test func(*suite)
	}{
		{"Memory", testMemory},
		{"Zero", testZero},
		{"Copy", testCopy},
		{"CopyPages", testCopyPages},
		{"Gather", testGather},
		{"ScatterAdd", testScatterAdd},
		{"SortByGroup", testSortByGroup},
		{"Elementwise", testElementwise},
		{"Generate", testGenerate},
		{"Reduce", testReduce},
		{"Squares", testSquares},
		{"Update", testUpdate},
		{"NormGradient", testNormGradient},
		{"CumSum", testCumSum},
		{"Softmax", testSoftmax},
		{"TopK", testTopK},
		{"Adjust", testAdjust},
		{"Sample", testSample},
		{"MatMul", testMatMul},
		{"GroupedMatMul", testGroupedMatMul},
		{"Linear", testLinear},
		{"QuantLinear", testQuantLinear},
		{"ChooseExperts", testChooseExperts},
		{"ExpertLinear", testExpertLinear},
		{"Activate", testActivate},
		{"SumExperts", testSumExperts},
		{"InputGradient", testInputGradient},
		{"WeightGradient", testWeightGradient},
		{"Repack", testRepack},
		{"ActivateGradient", testActivateGradient},
		{"CrossEntropyGradient", testCrossEntropyGradient},
		{"Embed", testEmbed},
		{"QuantEmbed", testQuantEmbed},
		{"StoredLinear", testStoredLinear},
		{"StoredEmbed", testStoredEmbed},
		{"StoredExperts", testStoredExperts},
		{"Attention", testAttention},
		{"Rope", testRope},
		{"Attend", testAttend},
		{"AttendGradient", testAttendGradient},
		{"Move", testMove},
		{"Rows", testRows},
		{"Quantize", testQuantize},
		{"Dequantize", testDequantize},
		{"Norm", testNorm},
		{"Replay", testReplay},
		{"Custom", testCustom},
		{"SendRecv", testSendRecv},
	} {
		t.Run(family.name, func(t *testing.T) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
			s := new(blank)
			s.t = t
			defer s.stop()
			family.test(s)
		})
	}
}
