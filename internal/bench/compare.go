package main

import (
	"fmt"
	"slices"
	"time"
)

// contender does a job afresh, and returns how many items it did a second.
type contender struct {
	name string
	rate func() (float64, error)
}

// compare runs both in each round, and swaps who goes first.
func compare(rounds int, yardstick, candidate contender) (string, error) {
	var rates [2][]float64
	var ratios []float64
	for round := range rounds {
		for turn := range 2 {
			who := (round + turn) % 2
			rate, err := [2]contender{yardstick, candidate}[who].rate()
			if err != nil {
				return "", err
			}
			rates[who] = append(rates[who], rate)
		}
		ratios = append(ratios, rates[1][round]/rates[0][round])
	}
	return fmt.Sprintf("%s %7.0f/s  %s %7.0f/s  ratio %.2f (rounds %.2f to %.2f)", yardstick.name, median(rates[0]),
		candidate.name, median(rates[1]), median(rates[1])/median(rates[0]), slices.Min(ratios), slices.Max(ratios)), nil
}

func perSecond(n int, since time.Time) float64 { return float64(n) / time.Since(since).Seconds() }

// quantile returns the value below which the fraction q of the samples lie.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }
