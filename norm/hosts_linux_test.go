package norm_test

import (
	"testing"

	"github.com/weft/weft/internal/meshtest"
)

func TestAcrossHosts(t *testing.T) {
	meshtest.OnHosts(t, []meshtest.Layout{{2, 2}, {1, 2, 3}},
		"TestFusedHasTheBitsOfSeparateCalls", "TestFusedFollowsTheDefaults", "TestFirstResidual", "TestLocalAndDistributed", "TestHalvesMakeTheWhole")
}

func TestThroughNCCL(t *testing.T) {
	meshtest.ThroughNCCL(t, []meshtest.Layout{{1, 1}}, "TestFusedHasTheBitsOfSeparateCalls", "TestFirstResidual")
}
