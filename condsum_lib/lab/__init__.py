"""What the notebooks show: figures, tables and widgets."""

from typing import TYPE_CHECKING

from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.lab.data import (
        length_table,
        origin_table,
        overlap_table,
        plot_lengths,
        plot_sizes,
        sample_prompts,
        size_table,
        skip_table,
        token_lengths,
    )
    from condsum_lib.lab.examples import ItemBrowser, example_folds, item_cards
    from condsum_lib.lab.explorers import (
        alignment_figure,
        replay,
        run_figure,
        simulator,
        static_rules,
        updates,
        watching,
    )
    from condsum_lib.lab.planner import effects_figure, fit_figure, mixture_sliders, recommendations
    from condsum_lib.lab.scores import (
        count_confusion_figure,
        count_error_figure,
        gain_figure,
        score_figure,
        sweep_figure,
        swept_parameters,
        verdict_card,
    )
    from condsum_lib.lab.simulation import PAPER_SIZES, PRESETS, fitted_curves, preset_curves
    from condsum_lib.lab.tables import note, result_table, table
    from condsum_lib.lab.training import (
        before_and_after,
        choices_table,
        example_card,
        term_curves,
        topic_search_table,
        worked_example,
    )
else:
    __getattr__ = lazy_names(__name__)  # so that notebook 02 imports no torch
