"""Which tracers are known to have labelled metabolites in plasma, by the names that sites write."""

import re

_METABOLIZED = """
    raclopride rac fallypride flb457 phno sch23390 nnc112 nmsp spiperone mnpa pe2i lbt999 fecnt
    cft fpcit altropane methylphenidate cocaine dtbz av133 dopa fdopa fluorodopa fmt
    dasb madam afm homadam mcn5652 way100635 fcway mefway mppf cumi101 cimbi36 altanserin mdl100907
    setoperone az10419369 p943 sb207145 gsk215083 htp amt mrb mener
    pbr pbr28 pbr06 pbr111 pk11195 dpa713 dpa714 feppa er176 ge180 daa1106 sf12051 sf51 mc1 ps13
    cppc smbt1 deprenyl ded harmine clorgyline sl251188 bu99008 jnj64413739
    ucbj ucbh ucba synvest sdm8 mni1126 flumazenil fmz ro154513 abp688 fpeb pss232 fimx
    carfentanil cfn diprenorphine dpn gr103545 ly2795050 ekap nop1a mk9470 fmpep omar meppep curb
    nicotine flubatine asem nifene 2fa feobv vat pmp mp4a rolipram ima107 mni659 martinostat
    pib pittsburgh florbetapir av45 amyvid florbetaben fbb neuraceq flutemetamol vizamyl nav4694
    azd4694 azd2184 fddnp flortaucipir av1451 t807 tauvid mk6240 pi2620 ro948 gtp1 pbb3 apn1607
    thk5351 thk5317 thk5117 florzolotau
    verapamil loperamide metoclopramide erlotinib flt fluorothymidine thymidine fmau fes
    fluoroestradiol fdht choline fluorocholine fluoromethylcholine fch methionine met leucine
    acetate acetoacetate palmitate ftha glutamine fgln ammonia nh3 hed mhed hydroxyephedrine
    metomidate fdgal
"""
_UNMETABOLIZED = """
    fdg fluorodeoxyglucose fludeoxyglucose fluoro2deoxydglucose fluoro2deoxyglucose fluorodglucose
    deoxyglucose water h2o naf na18f fluoride rubidium rb rbcl
"""
_ISOTOPES = "11 ?c|18 ?f|13 ?n|15 ?o|82(?= ?rb)|c ?11|f ?18|n ?13|o ?15"
_LABEL = re.compile(rf"\b(?:{_ISOTOPES})(?![0-9])")
_WORD = re.compile(r"[a-z]+|[0-9]+")
_LONGEST_NAME = 6  # runs of letters or of digits


def has_metabolites(tracer: str) -> bool | None:
    """Tell whether a tracer's plasma needs a correction for metabolites, or None if it is unknown.

    Case, punctuation and the radionuclide do not matter: `[11C]UCB-J` and `11CUCBJ` are one name.
    """
    text = re.sub(r"[\W_]+", " ", tracer.lower())
    spellings = _runs_of_words(text) | _runs_of_words(_LABEL.sub(" ", text))
    if not spellings.isdisjoint(_METABOLIZED.split()):
        return True
    return None if spellings.isdisjoint(_UNMETABOLIZED.split()) else False


def _runs_of_words(text: str) -> set[str]:
    words = _WORD.findall(text)
    lengths = range(1, _LONGEST_NAME + 1)
    return {"".join(words[i : i + length]) for i in range(len(words)) for length in lengths}
