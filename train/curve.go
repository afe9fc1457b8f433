package train

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A point is a loss after some steps.
type point struct {
	Step int     `json:"step"`
	Loss float64 `json:"loss"`
}

// The plot's edges in a picture of 800 × 450, and the most points that it shows apart.
const plotLeft, plotRight, plotTop, plotBottom, plotPoints = 70, 770, 40, 400, 700

// drawCurve is an SVG of the training loss, of which there is at least one, and the held-out loss.
func drawCurve(training, heldOut []point) []byte {
	last := training[len(training)-1].Step
	training, heldOut = thin(training), thin(heldOut)
	low, high := math.Inf(1), math.Inf(-1)
	for _, p := range slices.Concat(training, heldOut) {
		low, high = min(low, p.Loss), max(high, p.Loss)
	}
	rise := tick(max(high-low, high/100, 1e-3))
	low = math.Floor(low/rise) * rise
	lines := int((high-low)/rise) + 1
	x := func(step int) float64 { return plotLeft + (plotRight-plotLeft)*float64(step)/float64(last) }
	y := func(loss float64) float64 { return plotBottom - (plotBottom-plotTop)*(loss-low)/(rise*float64(lines)) }

	svg := []string{`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 450" font-family="sans-serif" font-size="13" text-anchor="middle">`}
	add := func(format string, args ...any) { svg = append(svg, fmt.Sprintf(format, args...)) }
	add(`<title>Loss by step</title><rect width="800" height="450" fill="white"/><text x="420" y="440">step</text>`)
	for i := range lines + 1 {
		loss := low + rise*float64(i)
		add(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%.4g</text>`, plotLeft, y(loss), plotRight, plotLeft-8, y(loss)+4, loss)
	}
	for step := 0; step <= last; step += max(int(tick(float64(last))), 1) {
		add(`<text x="%.1f" y="%d">%d</text>`, x(step), plotBottom+20, step)
	}
	for i, points := range [][]point{training, heldOut} {
		if len(points) == 0 {
			continue
		}
		colour, path := [...]string{"#0072b2", "#d55e00"}[i], ""
		for _, p := range points {
			path += fmt.Sprintf("%.1f,%.1f ", x(p.Step), y(p.Loss))
			if len(points) <= 50 {
				add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x(p.Step), y(p.Loss), colour)
			}
		}
		add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/>`, path, colour)
		add(`<text x="%d" y="24" fill="%s">%s loss</text>`, 360+120*i, colour, [...]string{"training", "held-out"}[i])
	}
	return []byte(strings.Join(append(svg, "</svg>\n"), "\n"))
}

// appendPoint keeps a long run's record small.
func appendPoint(points []point, p point) []point {
	if len(points) >= 20*plotPoints {
		points = thin(points)
	}
	return append(points, p)
}

// thin takes the means of neighbours, where there are too many to tell apart.
func thin(points []point) (means []point) {
	for len(points) > 0 {
		width, n := 1+points[len(points)-1].Step/plotPoints, 1
		for n < len(points) && points[n].Step/width == points[0].Step/width {
			n++
		}
		mean := point{Step: points[n-1].Step}
		for _, p := range points[:n] {
			mean.Loss += p.Loss / float64(n)
		}
		means, points = append(means, mean), points[n:]
	}
	return means
}

// tick is 1, 2 or 5 times a power of ten, and cuts a span into at most 8.
func tick(span float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(span/8)))
	for _, times := range []float64{1, 2, 5} {
		if 8*times*unit >= span {
			return times * unit
		}
	}
	return 10 * unit
}
