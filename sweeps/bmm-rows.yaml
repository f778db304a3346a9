question: >-
  A batched product of small matrices with their transposes differs from the same product made row by row,
  and x.sum() from summing one axis at a time. Which is true?
task: [bmm, sum]
size: 1..10
params:
  shape: [[3, 6]]
variant:
  product: [whole, row_by_row]
  summing: [at_once, by_axis]
explain: true
