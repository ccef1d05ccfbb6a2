"""Nicolay, Roli and Carletti (2014): in which order should two conflicting tasks be learnt?"""
