"""The report for surgeons: each case against its cohort, and the cohort as a whole."""
