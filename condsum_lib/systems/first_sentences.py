"""Two of MODABS's baselines, which predict only the number of aspects and then copy that many sentences."""

from condsum_lib.systems.aspects import AspectSystem


class Classifier(AspectSystem):
    kind = "classifier"
    label = "classifier"
    description = "the first sentences, as many as it counts aspects"
    own_parameters = ("head_rate_factor",)
    objective_class = "condsum_lib.baselines.lead:ClassifierObjective"
    summarizer_class = "condsum_lib.baselines.lead:ClassifierSummarizer"


class LimitedLead(AspectSystem):
    kind = "lead"
    label = "lead within the limit"  # every table has a rule named "lead" as well
    fine_tunes = False
    description = "as lead, with each sentence cut to the summaries' length limit"
    objective_class = "condsum_lib.baselines.lead:LeadSummarizer.fitted"
    summarizer_class = "condsum_lib.baselines.lead:LeadSummarizer"
