package grammar

import "slices"

// refuseOverlap refuses a oneOf unless it can be shown that no value generated
// for b fits another of its branches too. It is then as good as an anyOf.
func (c *compiler) refuseOverlap(b branch, generated types) {
	for _, t := range b.taken {
		if !t.union.exclusive {
			continue
		}
		for i, rival := range t.union.branches {
			if i == t.index {
				continue
			}
			for r := range c.branches(conjunction{rival}) {
				both, kinds := b.with(r.conjunction...), generated
				if kinds&r.types()&objectType != 0 && c.lacksRequired(b.conjunction, r.conjunction) {
					kinds &^= objectType
				}
				if c.mayFit(both, kinds) {
					refuse(t.union.path, `"oneOf" is supported only if no value can fit two branches, but one may fit %d and %d: use "anyOf", or require a constant that tells them apart`,
						min(i, t.index), max(i, t.index))
				}
			}
		}
	}
}

// lacksRequired reports whether rival requires a property that is never generated for all.
func (c *compiler) lacksRequired(all, rival conjunction) bool {
	if all.takesOthers() || slices.ContainsFunc(all, func(s *schema) bool { return s.patterned != nil }) {
		return false
	}
	_, ours := c.names(all)
	for _, s := range rival {
		c.spend(len(s.required))
		for _, name := range s.required {
			if _, ok := ours[name]; !ok {
				return true
			}
		}
	}
	return false
}

// mayFit is false only if no value of these types fits the schemas' own keywords.
func (c *compiler) mayFit(all conjunction, kinds types) bool {
	if kinds &= all.types(); kinds == 0 {
		return false
	}
	if values, listed := c.enumerate(all, false); listed {
		return slices.ContainsFunc(values, func(x scalar) bool { return x.kind&kinds != 0 })
	}
	return kinds&(nullType|booleanType) != 0 ||
		kinds&numberType != 0 && c.mayFitNumber(all) ||
		kinds&stringType != 0 && c.mayFitString(all) ||
		kinds&arrayType != 0 && c.mayFitArray(all) ||
		kinds&objectType != 0 && c.mayFitObject(all)
}

func (c *compiler) mayFitNumber(all conjunction) bool {
	bounds := all.bounds()
	c.spend(len(bounds) * len(bounds))
	for _, lo := range bounds {
		for _, hi := range bounds {
			if lo.side < hi.side && (!lo.admits(hi.value) || !hi.admits(lo.value)) {
				return false
			}
		}
	}
	return true
}

func (c *compiler) mayFitString(all conjunction) bool {
	d, length := c.strings(all, false)
	return c.sharedLexeme(d, length, true).live
}

func (c *compiler) mayFitArray(all conjunction) bool {
	n, prefix := all.items()
	for i := range min(int(n.min), prefix+1) {
		if !c.possible(c.item(all, i)) {
			return false
		}
	}
	return n.min <= n.max
}

func (c *compiler) mayFitObject(all conjunction) bool {
	names, required := c.names(all)
	return !slices.ContainsFunc(names, func(name string) bool { return required[name] && !c.possible(c.property(all, name)) })
}

// possible is false only if no value fits.
func (c *compiler) possible(all conjunction) bool {
	key := all.key()
	if answer, ok := c.possibles[key]; ok {
		return answer
	}
	defer c.descend(c.at)()
	c.possibles[key] = true // for a schema that recurs
	for b := range c.branches(all) {
		if c.mayFit(b.conjunction, allTypes) {
			return true
		}
	}
	c.possibles[key] = false
	return false
}
