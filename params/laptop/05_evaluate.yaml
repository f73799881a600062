# Every test item is scored. Choosing a winner and measuring condition gain use samples, to save decoding.
out_dir: reports/laptop
validation_items: 50
swapped_items: 100
