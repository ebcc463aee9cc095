"""Turns any text into the terms that are indexed and searched for.

A change here needs a new version of the memory file, since a memory is taken out of the index by its terms.
"""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from Stemmer import Stemmer

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
_WORD = re.compile(r"[^\W_]+(?:\+\+|#(?!\w)|'[a-z]{1,2}\b)?")
_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being both but by can could did do does
doing during each for from had has have having he her here hers herself him himself his how i if in into is it its
itself just many me might more most much my myself no nor not of off on once only or other our ours out over own same
shall she should so some such than that the their theirs them then there these they this those through to too under
until up us very was we were what when where which while who whom whose why will with would you your yours"""
# Irregular forms, which a stemmer cannot join.
_FORMS = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
choose:chose,chosen come:came draw:drew,drawn drive:drove,driven eat:ate,eaten fall:fell,fallen feel:felt find:found
fly:flew,flown forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
grow:grew,grown hear:heard hide:hid,hidden hold:held index:indices keep:kept know:knew,known lead:led learn:learnt
lose:lost make:made man:men matrix:matrices mean:meant meet:met pay:paid person:people rise:rose,risen run:ran say:said
see:saw,seen sell:sold send:sent show:shown shrink:shrank,shrunk speak:spoke,spoken spend:spent stand:stood
take:took,taken teach:taught tell:told think:thought throw:threw,thrown understand:understood win:won woman:women
write:wrote,written"""
_IS_STOP_WORD = frozenset(_STOP_WORDS.split())
_BASE_FORM = {form: base for entry in _FORMS.split() for base, *forms in [re.split("[:,]", entry)] for form in forms}


def terms(text: str, *, is_query: bool = False) -> list[str]:
    """Stems without case, accents or stop words. Scripts without spaces give pairs of characters."""
    pairs: list[str] = []
    if not text.isascii():
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.replace("’", "'")))
        text, *rest = parts = re.split(f"([{_UNSPACED}]+)", unicodedata.normalize("NFC", bare))
        for run in rest[::2]:
            pairs += map(str.__add__, run, run[1:])
            if not is_query or len(run) == 1:
                pairs += run
        text = " ".join(parts[::2])
    return [*filter(None, map(_term, _WORD.findall(text))), *pairs]


def query_terms(text: str) -> list[str]:
    """Each once. A search for nothing but `it` or `us` is taken to mean IT or US."""
    return list(dict.fromkeys(terms(text, is_query=True) or terms(text.upper(), is_query=True)))


@lru_cache(maxsize=100_000)
def _term(word: str) -> str:
    stem, _, ending = word.casefold()[:64].partition("'")
    is_acronym = word.isupper() and 1 < len(word) < 4
    if ending == "t" or (stem in _IS_STOP_WORD and not is_acronym):
        return ""
    # A stemmer must not be shared between threads, and one costs a microsecond.
    return str(Stemmer("english", 0).stemWord(_BASE_FORM.get(stem, stem)))
