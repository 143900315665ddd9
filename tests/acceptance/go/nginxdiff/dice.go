package main

import "math/rand/v2"

// dice makes all the choices for one file, so that its number gives the same file again.
type dice struct{ *rand.Rand }

func newDice(number uint64) dice {
	return dice{rand.New(rand.NewPCG(number, 0))}
}

func (d dice) chance(percent int) bool {
	return d.IntN(100) < percent
}

func (d dice) pick(choices ...string) string {
	return choices[d.IntN(len(choices))]
}

// upTo gives a count from 1 to most.
func (d dice) upTo(most int) int {
	return 1 + d.IntN(most)
}
